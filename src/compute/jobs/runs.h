/*
 * Sums the consecutive runs of each row; or, the other way, gives each value that of its run, and 0 if it has
 * none. The sizes may be anything: a run is cut to what is left of the row.
 */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t rows;
    int length, runs;
    const float *sizes;
    const float *from;
    float *to;
} RunSums;
