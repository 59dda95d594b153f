/* Folding values into one: sums, maxima, minima and products. A mean folds as a sum. */
#pragma once

#include "compute/jobs/map.h"
#include "cpu/kernels/across.h"
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/tiling.h"

#include "compute/map_formulas.h"

/* Folds a run of values as far as one vector. */
ALWAYS_INLINE lane fold_to_vector(Fold fold, const float *values, int64_t count) {
    lane result = fold_start(fold);
    int64_t at = 0;
    for (; at + 4 * LANES <= count; at += 4 * LANES) {
        UNROLL
        for (int line = 0; line < 4 * LANES; line += LINE_FLOATS)
            fetch_ahead(values + at + line);
        lane first = fold_two(fold, lane_load(values + at), lane_load(values + at + LANES));
        lane second = fold_two(fold, lane_load(values + at + 2 * LANES), lane_load(values + at + 3 * LANES));
        result = fold_two(fold, result, fold_two(fold, first, second));
    }
    for (; at + LANES <= count; at += LANES)
        result = fold_two(fold, result, lane_load(values + at));
    if (at == count)
        return result;
    return fold_two(fold, result,
                    keep_first(lane_load_first(values + at, count - at), count - at, fold_start(fold)[0]));
}

/* Lane i of the result is the fold of vector i. It is a transpose that halves its rows in every round. */
ALWAYS_INLINE lane fold_each_vector(Fold fold, lane vectors[LANES]) {
    UNROLL
    for (int round = 1; round <= __builtin_ctz(LANES); round++) {
        int half = LANES >> round;
        UNROLL
        for (int index = 0; index < half; index++) {
            lane one = vectors[index], other = vectors[index + half];
            vectors[index] = fold_two(fold, __builtin_shufflevector(one, other, LOW_HALVES),
                                      __builtin_shufflevector(one, other, HIGH_HALVES));
        }
    }
    return vectors[0];
}
