/* Batch norm's arithmetic for one channel, from the totals of a Sink's two sums. */
#pragma once

#include "base/numbers.h"
#include "compute/jobs/norm.h"

/* As in Adam, dividing by the weight gathered so far takes the starting values out of the average. */
static inline double norm_rate(const Norm *job) {
    return job->rate / -expm1f(log1pf(-job->rate) * (*job->batches + 1));
}

static inline void norm_channel(const Norm *job, int channel, double rate, double first, double second) {
    double rows = (double)job->rows;
    double mean = job->running_mean[channel];
    double variance = job->running_variance[channel];
    double weight = job->weight[channel], bias = job->bias[channel];
    if (job->sums) {
        double drift = first / rows; /* the sums are centred on the running mean */
        double spread = second / rows - drift * drift;
        job->running_mean[channel] = (float)(mean + rate * drift);
        spread = spread < 0 ? 0 : spread;
        job->running_variance[channel] =
            (float)(variance + rate * (spread * rows / MAX(rows - 1, 1) - variance));
        mean += drift;
        variance = spread;
    }
    double inverse_deviation = 1 / sqrt(variance + job->epsilon);
    double scale = weight * inverse_deviation;
    job->mean[channel] = (float)mean;
    job->inverse_deviation[channel] = (float)inverse_deviation;
    job->scale[channel] = (float)scale;
    job->shift[channel] = (float)(bias - mean * scale);
}

static inline void put_gradient(float *gradients, int channel, double value, bool accumulate) {
    if (gradients)
        gradients[channel] = (float)value + (accumulate ? gradients[channel] : 0);
}

static inline void norm_channel_backward(const Norm *job, int channel, double first, double second) {
    if (job->mean) {
        double inverse_deviation = job->inverse_deviation[channel], mean = job->mean[channel];
        double weight_gradient = second * inverse_deviation;
        double per_row = job->scale[channel] / (double)job->rows;
        double z_scale = -per_row * weight_gradient * inverse_deviation;
        job->z_scale[channel] = (float)z_scale;
        job->z_shift[channel] = (float)(-per_row * first - z_scale * mean);
        put_gradient(job->weight_gradient, channel, weight_gradient, job->accumulate);
    }
    put_gradient(job->bias_gradient, channel, first, job->accumulate);
}
