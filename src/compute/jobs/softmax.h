/*
 * Softmax of x * scale over runs of values, and cross-entropy. Value i of run r of block b is at
 * b * block_step + r * run_step + i * step in every tensor.
 */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t blocks, runs, length;
    int64_t block_step, run_step, step;
    float scale;
    bool logarithm; /* the output is that of the probabilities */
    const float *input;
    float *output;

    /* With targets, cross-entropy too. */
    const float *targets;
    bool indices;      /* each run has one target, a position in it; any other number makes its loss 0 */
    float smoothing;   /* the share of each target that is spread evenly */
    float run_weight;  /* of each run's loss in its sample's */
    int samples;       /* which have equally many runs */
    float *run_losses; /* workspace, with a value for each run */
    float *losses;     /* one per sample */

    /* Backward: of loss_scale times the losses if there are targets, else through output_gradient. */
    float loss_scale;
    const float *output_gradient;
    float *input_gradient;
} Softmax;
