/*
 * Sums the consecutive runs of each row; or, the other way, gives each value that of its run, and 0 if it has
 * none. The sizes may be anything: a run is cut to what is left of the row.
 */
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    int64_t rows;
    int length, runs;
    const float *sizes;
    const float *from;
    float *to;
} RunSums;

static inline int clipped_run(const RunSums *job, int run, int start) {
    float size = run < job->runs ? job->sizes[run] : 0;
    return size > 0 ? (int)fmin((double)size, (double)(job->length - start)) : 0;
}
