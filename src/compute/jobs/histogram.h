/* Counts values into bins, of which the last is for NaNs. */
#pragma once

#include "compute/device.h"

typedef enum {
    BINS_EVEN,        /* one below min, equal ones up to max, and one from there on */
    BINS_LOGARITHMIC, /* one within min of zero, and on each side ones that grow by the rate, up to max */
    BINS_GIVEN,       /* a value's bin is the number of edges at or below it */
    BINS_STATISTICS,  /* no counts, but four results: the minimum, maximum, sum and sum of squares */
} BinKind;

typedef struct {
    BinKind kind;
    int bins;
    float min, max, rate;
    const float *edges; /* bins - 2 of them */
    const float *values;
    int64_t count;
    float *counts;
    void *workspace;
} Histogram;

/* Each task counts into several tallies, so that equal values need not wait for each other. */
enum { TASK_TALLIES = 4 };

/* The spare room keeps tasks apart, and holds their statistics: four cache lines. */
static inline size_t histogram_task_counts(int bins) {
    return (size_t)bins * TASK_TALLIES + 64;
}

static inline size_t histogram_workspace_bytes(const Device *device, int bins) {
    return (size_t)device->sum_slots * histogram_task_counts(bins) * sizeof(uint32_t);
}
