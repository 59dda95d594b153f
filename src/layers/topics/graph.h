#pragma once

#define GRAPH_LAYERS(X) X(lssc)
