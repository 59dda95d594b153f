#pragma once

#include "compute/jobs/lssc.h"

#define GRAPH_PRIMITIVES(X) X(void, compress, Lssc) X(void, decompress, Lssc)
