/* A histogram's bins and statistics. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/jobs/histogram.h"
#include "compute/map_formulas.h"

/* It is the back end's: how many of the edges are at or below x. */
FORMULA lane edges_up_to(lane x, const float *edges, int count);

/* Bins for each unit, or for each unit of the logarithm. */
static inline float bin_density(const Histogram *job) {
    return job->kind == BINS_EVEN ? (float)fmin((job->bins - 3) / ((double)job->max - job->min), FLT_MAX)
                                  : 1 / logf(job->rate);
}

FORMULA lane bin_of(const Histogram *job, lane x, float density) {
    float last = (float)(job->bins - 2);
    lane bin = job->kind == BINS_EVEN          ? even_bin(x, job->min, job->max, density, last)
               : job->kind == BINS_LOGARITHMIC ? logarithmic_bin(x, job->min, job->max, density, last / 2)
                                               : edges_up_to(x, job->edges, job->bins - 2);
    return lane_if_at_most(x, x, lane_if_at_most(ZERO, bin, bin, ZERO), lane_of(last + 1));
}

typedef struct {
    lane least, most, sum, squares;
} Statistics;

FORMULA Statistics no_statistics() {
    Statistics none = {lane_of(INFINITY), lane_of(-INFINITY), ZERO, ZERO};
    return none;
}

FORMULA Statistics merged(Statistics one, Statistics other) {
    Statistics both = {smaller(other.least, one.least), larger(other.most, one.most), one.sum + other.sum,
                       one.squares + other.squares};
    return both;
}
