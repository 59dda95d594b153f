/*
 * A formula at every position of some views, which broadcast as in NumPy. Where the output is the one that
 * has to broadcast, the values that meet in it are folded into one. So this is every element-wise operator
 * and every reduction: a dot product is MAP_MUL into an output whose last axis has size 1.
 */
#pragma once

#include "compute/activations.h"
#include "compute/map_table.h"
#include "compute/view.h"

enum { MAP_INPUTS = 3 };

/* A NaN wins a maximum and a minimum. */
typedef enum { FOLD_SUM, FOLD_MEAN, FOLD_MAX, FOLD_MIN, FOLD_PRODUCT } Fold;

typedef struct {
    const float *data; /* without it, every value is `constant` */
    View view;
    float constant;
    float *gradient; /* laid out like the data; null where none is wanted */
    bool accumulate; /* add to the gradient instead of replacing it */
} MapOperand;

typedef struct {
    Formula formula;
    MapOperand inputs[MAP_INPUTS];
    float *output; /* may be an input with the same view, and must not overlap one otherwise */
    View view;     /* the output's */
    Fold fold;
    bool accumulate; /* add to the output instead of replacing it */
    float p, q;
    Activation activation;
    /* Backward needs a formula with slopes, and a sum or a mean. Only the slopes' inputs need data. */
    const float *output_gradient; /* without it, every value is `loss_scale` */
    float loss_scale;
} Map;

static inline MapOperand tensor_operand(const float *data, Shape shape) {
    return (MapOperand){data, view_of(shape)};
}

static inline MapOperand constant_operand(float value) {
    return (MapOperand){.constant = value};
}

/* Squares and roots get formulas of their own, which are quicker and exact. */
static inline Formula power_formula(float exponent) {
    return exponent == 2 ? MAP_SQUARE : exponent == 0.5F ? MAP_SQRT : exponent == 1 ? MAP_COPY : MAP_POW;
}
