/* Functions that a GPU has built in, written over `lane`. They treat denormals as zero. */
#pragma once

#include "cpu/kernels/lanes.h"

ALWAYS_INLINE lane lane_if_equal(lane x, lane y, lane then, lane otherwise) {
    return lane_select(x == y, then, otherwise);
}

/* x = 2^n * m with m near 1, and ln m = 2 atanh(s), whose series in s = (m - 1) / (m + 1) is short. */
ALWAYS_INLINE lane lane_log(lane x) {
    const uint32_t root_of_half = 0x3f3504f3;
    int_lane n = (int_lane)((bit_lane)x - root_of_half) >> 23;
    lane m = (lane)((bit_lane)x - ((bit_lane)n << 23));
    lane s = (m - 1) / (m + 1), t = s * s;
    lane series = 2 * s + s * t * (2.F / 3 + t * (2.F / 5 + t * (2.F / 7 + t * (2.F / 9))));
    lane result = __builtin_convertvector(n, lane) * (float)M_LN2 + series;
    result = lane_if_at_most(x, lane_of(0x1.fffffep127F), result, x);
    return lane_if_positive(x, result, lane_if_at_most(lane_of(0), x, lane_of(-INFINITY), lane_of(NAN)));
}

/* Unlike lane_exp, it goes all the way to 0 and to infinity. */
ALWAYS_INLINE lane lane_exp_unbounded(lane x) {
    lane root = lane_exp(0.5F * x);
    return root * root;
}

/* Toward zero. From 2^23 on, floats have no fraction. */
ALWAYS_INLINE lane lane_truncate(lane x) {
    lane small = lane_if_at_most(lane_max(x, -x), lane_of(0x1p23F), x, lane_of(0));
    return __builtin_convertvector(__builtin_convertvector(small, int_lane), lane) + (x - small);
}

/* For angles within a quarter turn of zero. */
ALWAYS_INLINE lane lane_small_sine(lane x) {
    lane t = x * x;
    return x +
           x * t *
               (-1.F / 6 + t * (1.F / 120 + t * (-1.F / 5040 + t * (1.F / 362880 - t * (1.F / 39916800)))));
}

/* To nearest, and ties to even. */
ALWAYS_INLINE lane lane_round_to_bf16(lane x) {
    bit_lane bits = (bit_lane)x;
    return lane_if_at_most(x, x, (lane)((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000), x);
}

/* The magnitude without its mantissa. */
ALWAYS_INLINE lane lane_power_of_two_in(lane x) {
    return (lane)((bit_lane)x & 0x7f800000);
}

/* Neighbouring lanes make pairs, such as complex numbers. This swaps the two of each. */
ALWAYS_INLINE lane lane_partner(lane x) {
    typedef uint64_t pair_lane __attribute__((vector_size(sizeof(lane))));
    return (lane)((pair_lane)x << 32 | (pair_lane)x >> 32);
}

ALWAYS_INLINE lane lane_if_first_of_pair(lane then, lane otherwise) {
    return lane_select((lane_indices() & 1) == 0, then, otherwise);
}

ALWAYS_INLINE bit_lane lane_bits(lane x) {
    return (bit_lane)x;
}

ALWAYS_INLINE lane lane_of_bits(bit_lane bits) {
    return (lane)bits;
}

/* These two are for whole numbers from 0 to 2^31 - 1. */
ALWAYS_INLINE bit_lane lane_whole_part(lane x) {
    return (bit_lane) __builtin_convertvector(x, int_lane);
}

ALWAYS_INLINE lane lane_of_whole(bit_lane number) {
    return __builtin_convertvector((int_lane)number, lane);
}

ALWAYS_INLINE lane lane_if_bit(bit_lane bits, int bit, lane then, lane otherwise) {
    return lane_select((int_lane)(bits << (31 - bit)) >> 31, then, otherwise);
}
