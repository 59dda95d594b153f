/* Folds the lanes of a vector into one value, in log2(LANES) steps. */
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

/* Every lane gets the result. */
ALWAYS_INLINE lane sum_across(lane x) {
    return sums_across(x, x);
}

ALWAYS_INLINE lane max_of_halves(lane one, lane other) {
    return lane_max(__builtin_shufflevector(one, other, LOW_HALVES),
                    __builtin_shufflevector(one, other, HIGH_HALVES));
}

/* Lane i gets the sum or the maximum of vectors[i]. Together they take about one step each. */
ALWAYS_INLINE lane each_across(const lane vectors[LANES], bool maximum) {
    lane folded[LANES / 2];
    const lane *from = vectors;
    UNROLL
    for (int round = 1; round <= __builtin_ctz(LANES); round++, from = folded) {
        int half = LANES >> round;
        UNROLL
        for (int index = 0; index < half; index++)
            folded[index] = maximum ? max_of_halves(from[index], from[index + half])
                                    : add_halves(from[index], from[index + half]);
    }
    return folded[0];
}

/* Replaces the lanes from `count` on. */
ALWAYS_INLINE lane keep_first(lane x, int64_t count, float otherwise) {
    return count >= LANES ? x : lane_select(lane_indices() < (int)count, x, lane_of(otherwise));
}
