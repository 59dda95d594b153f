#pragma once

#define GRAPH_PRIMITIVES(X)
