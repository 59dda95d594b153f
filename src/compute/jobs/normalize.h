/*
 * Normalises sets of values by their own statistics: (x - mean) / sqrt(max(variance, floor) + epsilon), times
 * a weight, plus a bias. The tensor is a stack of matrices. A set is `group` neighbouring rows, or `group`
 * neighbouring columns of one matrix, and there is a weight for each row or for each column:
 *
 *     norm                            rows         columns     sets        weights
 *     layer, on the last axes         the others   those axes  rows        columns
 *     layer, on middle axes           those axes   later ones  columns     rows
 *     group, channels first           channels     pixels      rows        rows
 *     group, channels last            pixels       channels    columns     columns
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t matrices, rows, columns, group;
    bool sets_of_columns, weights_of_rows;
    bool centers; /* otherwise the mean is taken as 0 */
    float epsilon, floor;
    float gain;                 /* stands in for absent weights */
    const float *weight, *bias; /* either may be null */
    const float *input;
    float *output;
    float *statistics; /* forward writes them unless null, and backward reads them */
    void *workspace;
    /* Backward. A gradient without memory is left out. */
    const float *output_gradient;
    float *input_gradient, *weight_gradient, *bias_gradient;
    bool accumulate; /* into the last two */
} Normalize;

typedef struct {
    size_t statistics, workspace;
} NormalizeBytes;
