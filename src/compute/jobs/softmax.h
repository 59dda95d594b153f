/* Softmax of x / temperature over each run of `length` values; a sample has `groups` runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int batch, groups, length;
    float temperature;
    const float *input;
    float *output;
    const float *targets; /* with these, cross-entropy too */
    float *losses;        /* one per sample */
    /* Backward: of loss_scale times the losses if there are targets, else through output_gradient. */
    float loss_scale;
    const float *output_gradient;
    float *input_gradient;
} Softmax;
