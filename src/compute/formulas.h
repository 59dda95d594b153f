/* The activation table as code. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/activations.h"

FORMULA lane lane_clamp(lane x, float low, float high) {
    return lane_min(lane_of(high), lane_max(lane_of(low), x));
}

FORMULA lane lane_abs(lane x) {
    return lane_max(x, 0 - x);
}

/* To nearest, and ties to even. From 2^23 on, floats have no fraction. */
FORMULA lane lane_round(lane x) {
    lane rounder = lane_if_positive(x, lane_of(0x1p23F), lane_of(-0x1p23F));
    return lane_if_at_most(lane_abs(x), lane_of(0x1p23F), (x + rounder) - rounder, x);
}

FORMULA lane lane_floor(lane x) {
    return lane_if_at_most(lane_round(x), x, lane_round(x), lane_round(x) - 1);
}

FORMULA lane slope_by_sign(lane x, float if_positive, float otherwise) {
    return lane_if_positive(x, lane_of(if_positive), lane_of(otherwise));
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

FORMULA lane normal_density(lane x) {
    return 0.39894228F * lane_exp(-0.5F * x * x);
}

/* (1 + erf(x / sqrt 2)) / 2, by Hastings's approximation, which is within 1e-7. */
FORMULA lane normal_share_below(lane x) {
    lane t = 1 / (1 + 0.2316419F * lane_abs(x));
    lane tail = normal_density(x) * t *
                (0.31938153F + t * (-0.35656378F + t * (1.7814779F + t * (-1.8212560F + t * 1.3302744F))));
    return lane_if_positive(x, 1 - tail, tail);
}

FORMULA lane elu(lane x, float depth) {
    return lane_if_at_most(lane_of(0), x, x, depth * (lane_exp(x) - 1));
}

FORMULA lane elu_slope(lane x, float depth) {
    return lane_if_at_most(lane_of(0), x, lane_of(1), depth * lane_exp(x));
}

FORMULA lane hard_mish_slope(lane x) {
    return lane_if_positive(x + 2, lane_min(lane_of(1), x + 1), lane_of(0));
}

/* Goes on with a small slope outside 0 to 1. */
FORMULA lane soft_clamp(lane x, float slope) {
    return lane_clamp(x, 0, 1) + slope * (x - lane_clamp(x, 0, 1));
}

/* A stair is flat from each even number to the next odd one, and then rises by 1. */
FORMULA lane past_tread(lane x) {
    return x - 2 * lane_floor(0.5F * x) - 1;
}

FORMULA lane stair(lane x) {
    return lane_floor(0.5F * x) + lane_max(lane_of(0), past_tread(x));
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
