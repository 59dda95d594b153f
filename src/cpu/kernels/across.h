/* Folds the lanes of a vector into one value, in log2(LANES) steps. Every lane gets the result. */
#pragma once

#include "cpu/kernels/lanes.h"

ALWAYS_INLINE lane add_halves(lane one, lane other) {
    return __builtin_shufflevector(one, other, LOW_HALVES) + __builtin_shufflevector(one, other, HIGH_HALVES);
}

/* Two for the price of one: the low half of the lanes gets the first sum, and the high half the second. */
ALWAYS_INLINE lane sums_across(lane first, lane second) {
    lane sums = add_halves(first, second);
    UNROLL
    for (int round = 1; round < __builtin_ctz(LANES); round++)
        sums = add_halves(sums, sums);
    return sums;
}

ALWAYS_INLINE lane sum_across(lane x) {
    return sums_across(x, x);
}

ALWAYS_INLINE lane max_across(lane x) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++)
        x = lane_max(__builtin_shufflevector(x, x, LOW_HALVES), __builtin_shufflevector(x, x, HIGH_HALVES));
    return x;
}

/* Replaces the lanes from `count` on. */
ALWAYS_INLINE lane keep_first(lane x, int64_t count, float otherwise) {
    return count >= LANES ? x : lane_select(lane_indices() < (int)count, x, lane_of(otherwise));
}
