/* Batch norm's arithmetic per channel. The work per value is done by Sources and Sinks. */
#pragma once

#include "compute/stream.h"

typedef struct {
    int channels;
    int64_t rows;
    const double *sums; /* Null in prediction */
    int slot_count;
    float epsilon, rate;
    const float *weight, *bias;
    float *running_mean, *running_variance, *batches;
    /* Forward writes these: the normalised value is z * scale + shift. */
    float *scale, *shift, *mean, *inverse_deviation;
    /* Backward writes these: z's gradient is g * scale + z * z_scale + z_shift. Without a mean it has only a
     * bias to do, and a null gradient is left out. */
    float *z_scale, *z_shift, *weight_gradient, *bias_gradient;
    bool accumulate;
} Norm;
