/* For the formulas in `compute` that work on bits. */
#pragma once

#include "cuda/kernels/lanes.h"

typedef uint32_t bit_lane;

FORMULA bit_lane lane_bits(lane x) {
    return float_bits(x);
}

FORMULA lane lane_of_bits(bit_lane bits) {
    return bits_float(bits);
}

FORMULA bit_lane lane_whole_part(lane x) {
    return (bit_lane)(int32_t)x;
}

FORMULA lane lane_of_whole(bit_lane number) {
    return (lane)(int32_t)number;
}

FORMULA lane lane_if_bit(bit_lane bits, int bit, lane then, lane otherwise) {
    return bits >> bit & 1 ? then : otherwise;
}
