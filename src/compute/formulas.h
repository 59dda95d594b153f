/* The activation table as code. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/activations.h"

FORMULA lane lane_clamp(lane x, float low, float high) {
    return lane_min(lane_of(high), lane_max(lane_of(low), x));
}

FORMULA lane logistic(lane x) {
    return 1 / (1 + lane_exp(-x));
}

FORMULA lane logistic_slope(lane x) {
    return logistic(x) * (1 - logistic(x));
}

FORMULA lane hyperbolic_tangent(lane x) {
    /* Near zero the difference below would cancel, and the series is exact enough. */
    lane square = x * x;
    lane series = x + x * square * (-1.F / 3 + square * (2.F / 15 - 17.F / 315 * square));
    return lane_if_positive(0.04F - square, series, 2 * logistic(2 * x) - 1);
}

/* tanh(log(1 + e^x)), with one exponential. */
FORMULA lane tanh_softplus(lane x) {
    lane e = lane_exp(lane_min(lane_of(20), x));
    return e * (e + 2) / (e * (e + 2) + 2);
}

FORMULA lane mish_slope(lane x) {
    lane e = lane_exp(lane_min(lane_of(20), x));
    lane inverse = 1 / (e * (e + 2) + 2);
    return inverse * e * (e + 2 + 4 * x * (e + 1) * inverse);
}

/* GELU's tanh form: (1 + tanh(u)) / 2 is logistic(2u). */
FORMULA lane gelu_argument(lane x) {
    return x * (1.5957691F + 0.071354816F * x * x);
}

FORMULA lane gelu_slope(lane x) {
    lane u = gelu_argument(x);
    return logistic(u) + x * logistic_slope(u) * (1.5957691F + 3 * 0.071354816F * x * x);
}

/* clang-format off */
#define VALUE_CASE(id, name, shape, value, slope) case ACTIVATION_##id: return value;
#define SLOPE_CASE(id, name, shape, value, slope) case ACTIVATION_##id: return slope;
/* clang-format on */

FORMULA lane activation_value(Activation activation, lane x) {
    switch (activation) { ACTIVATIONS(VALUE_CASE) }
    return x;
}

FORMULA lane activation_slope(Activation activation, lane x) {
    switch (activation) { ACTIVATIONS(SLOPE_CASE) }
    return x;
}
