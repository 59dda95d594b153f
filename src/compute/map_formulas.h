/* The functions that map_table.h uses. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/formulas.h"
#include "compute/jobs/map.h"

#define ZERO lane_of(0)
#define ONE lane_of(1)

FORMULA lane is_equal(lane x, lane y) {
    return lane_if_equal(x, y, ONE, ZERO);
}

/* Two NaNs are the same, so that a NaN maximum can be found again. */
FORMULA lane if_same(lane x, lane y, lane then, lane otherwise) {
    return lane_if_at_most(x, x, lane_if_equal(x, y, then, otherwise), then);
}

FORMULA lane sign_of(lane x) {
    return slope_by_sign(x, 1, 0) - slope_by_sign(-x, 1, 0);
}

FORMULA lane between(lane x, lane low, lane high) {
    return lane_min(high, lane_max(low, x));
}

/* A NaN on either side comes through these two. */
FORMULA lane larger(lane x, lane y) {
    return lane_if_at_most(x, x, lane_max(x, y), x);
}

FORMULA lane smaller(lane x, lane y) {
    return lane_if_at_most(x, x, lane_min(x, y), x);
}

/* A tie shares the gradient. */
FORMULA lane share_if_above(lane x, lane y) {
    return lane_if_at_most(x, y, lane_if_at_most(y, x, lane_of(0.5F), ZERO), ONE);
}

FORMULA lane to_integer(lane x) {
    return lane_if_at_most(x, x, lane_truncate(x), ZERO);
}

/* To nearest, and ties to even. */
FORMULA lane lane_round_to_f16(lane x) {
    lane power = lane_min(lane_of(0x1p15F), lane_max(lane_of(0x1p-14F), lane_power_of_two_in(x)));
    lane rounder = power * 0x1.8p13F; /* its last place is that of x as a half */
    lane rounded = (x + rounder) - rounder;
    return lane_if_at_most(lane_max(-rounded, rounded), lane_of(65504), rounded, x * INFINITY);
}

/* ---- Folds. A mean folds as a sum ---- */

/* The value that changes nothing. */
FORMULA lane fold_start(Fold fold) {
    return lane_of(fold == FOLD_MAX   ? -INFINITY
                   : fold == FOLD_MIN ? INFINITY
                                      : (float)(fold == FOLD_PRODUCT));
}

FORMULA lane fold_two(Fold fold, lane one, lane other) {
    switch (fold) {
    case FOLD_MAX: return larger(one, other);
    case FOLD_MIN: return smaller(one, other);
    case FOLD_PRODUCT: return one * other;
    default: return one + other;
    }
}

/* ---- Powers ---- */

FORMULA lane power(lane base, lane exponent) {
    lane size = lane_exp_unbounded(exponent * lane_log(lane_abs(base)));
    lane odd_or_not = lane_if_equal(lane_round(exponent), exponent, -ONE, lane_of(NAN));
    lane sign = lane_if_equal(2 * lane_round(0.5F * exponent), exponent, ONE, odd_or_not);
    return lane_if_equal(exponent, ZERO, ONE, lane_if_at_most(ZERO, base, size, sign * size));
}

FORMULA lane base_slope(lane base, lane exponent) {
    return lane_if_equal(exponent, ZERO, ZERO, exponent * power(base, exponent - 1));
}

FORMULA lane exponent_slope(lane base, lane exponent) {
    lane logarithm = lane_log(base);
    return lane_if_equal(base, ZERO, ZERO, lane_exp_unbounded(exponent * logarithm) * logarithm);
}

/* ---- Losses. `weight` is that of the positive class ---- */

FORMULA lane unmasked(lane x, lane target, lane mask) {
    return lane_if_equal(target, mask, ZERO, x - target);
}

FORMULA lane smooth_loss(lane error) {
    lane capped = lane_clamp(error, -1, 1);
    return capped * (2 * error - capped);
}

/* `total` is the row's sum of absolute errors, and `offset` each value's share of beta / 2. */
FORMULA lane smooth_row_loss(lane error, lane total, lane beta, lane offset) {
    return lane_if_at_most(beta, total, lane_abs(error) - offset, error * error * (0.5F / beta));
}

FORMULA lane smooth_row_slope(lane error, lane total, lane beta) {
    return lane_if_at_most(beta, total, sign_of(error), error * (1 / beta));
}

/* The floors are PyTorch's. */
FORMULA lane bce_loss(lane x, lane target, lane weight) {
    lane lowest = lane_of(-100);
    return (target - 1) * lane_max(lowest, lane_log(1 - x)) - weight * target * lane_max(lowest, lane_log(x));
}

FORMULA lane bce_slope(lane x, lane target, lane weight) {
    return ((1 - target) * x - weight * target * (1 - x)) / lane_max(lane_of(1e-12F), x * (1 - x));
}

FORMULA lane bce_logits_loss(lane x, lane target, lane weight) {
    lane rest = lane_log(1 + lane_exp(-lane_abs(x)));
    return (1 - target) * (lane_max(ZERO, x) + rest) + weight * target * (lane_max(ZERO, -x) + rest);
}

FORMULA lane bce_logits_slope(lane x, lane target, lane weight) {
    return (1 - target + weight * target) * logistic(x) - weight * target;
}

/* A probability that has rounded to zero must not make the loss infinite. */
FORMULA lane above_zero(lane probability) {
    return lane_max(lane_of(1e-30F), probability);
}

FORMULA lane cce_loss(lane x, lane target) {
    return -target * lane_log(above_zero(x));
}

FORMULA lane cce_slope(lane x, lane target) {
    return -target / above_zero(x);
}

/* ---- Codes from 0 to 255. A `spare` of 1 keeps code 0 unused ---- */

/* For x >= 0. A whole half would take the float just below 0.5 up to 1. */
FORMULA lane round_half_up(lane x) {
    return lane_truncate(x + 0x1.fffffep-2F);
}

/* A step of 0 is that of a tensor of zeros. */
FORMULA lane quantized(lane x, lane zero, lane step) {
    return round_half_up(lane_clamp(zero + lane_if_equal(step, ZERO, ZERO, x / step), 0, 255));
}

FORMULA lane quantizer_low(lane least, lane most, lane spare) {
    return lane_min(ZERO, least - spare * (lane_max(ZERO, most) - least) / 254);
}

FORMULA lane quantizer_step(lane least, lane most, lane spare) {
    return (lane_max(ZERO, most) - quantizer_low(least, most, spare)) / 255;
}

FORMULA lane quantizer_zero(lane least, lane most, lane spare) {
    lane low = quantizer_low(least, most, spare), exact = -low / quantizer_step(least, most, spare);
    lane rounded = lane_if_positive(spare, 0 - lane_floor(-exact), round_half_up(exact));
    return lane_if_at_most(low, lane_of(-1e-6F), lane_if_at_most(most, lane_of(1e-6F), lane_of(255), rounded),
                           ZERO);
}

/* ---- A histogram's bins, for x that is not NaN ---- */

FORMULA lane even_bin(lane x, float min, float max, float bins_per_unit, float last) {
    lane inner = lane_min(lane_of(last - 1), 1 + lane_floor((x - min) * bins_per_unit));
    return lane_if_at_most(lane_of(max), x, lane_of(last), lane_if_at_most(lane_of(min), x, inner, ZERO));
}

FORMULA lane logarithmic_bin(lane x, float min, float max, float bins_per_logarithm, float middle) {
    lane steps = -lane_floor(lane_log(lane_abs(x) / min) * -bins_per_logarithm);
    steps = lane_if_at_most(lane_of(max), lane_abs(x), lane_of(middle), lane_clamp(steps, 0, middle));
    return middle + lane_if_positive(x, steps, -steps);
}
