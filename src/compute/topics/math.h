#pragma once

#include "compute/jobs/draw.h"
#include "compute/jobs/histogram.h"
#include "compute/jobs/map.h"
#include "compute/jobs/runs.h"
#include "compute/jobs/scan.h"

#define MATH_PRIMITIVES(X)                                                       \
    X(void, map, Map)                                                            \
    X(void, map_backward, Map)                                                   \
    X(void, scan, Scan) X(void, sum_runs, RunSums) X(void, spread_runs, RunSums) \
        X(void, histogram, Histogram) X(void, draw, Draw)
