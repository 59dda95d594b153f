/* Counts values into bins, of which the last is for NaNs. */
#pragma once

#include <stdint.h>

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
    void *workspace; /* `histogram_bytes` gives its size from the kind, the bins and the count */
} Histogram;
