#pragma once

#define GRAPH_LAYERS(X)
