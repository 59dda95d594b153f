/* For the formula tables in `compute`, a lane is one thread's float. NaNs behave as on the CPU. */
#pragma once

#include "cuda/kernels/kernel.h"

typedef float lane;

FORMULA lane lane_of(float value) {
    return value;
}

FORMULA lane lane_load(const float *from) {
    return *from;
}

FORMULA void lane_store(float *to, lane value) {
    *to = value;
}

FORMULA lane lane_if_at_most(lane x, lane bound, lane yes, lane no) {
    return x <= bound ? yes : no;
}

FORMULA lane lane_if_positive(lane x, lane then, lane otherwise) {
    return x <= 0 ? otherwise : then;
}

FORMULA lane lane_max(lane bound, lane x) {
    return bound > x ? bound : x;
}

FORMULA lane lane_min(lane bound, lane x) {
    return bound < x ? bound : x;
}

FORMULA lane lane_sqrt(lane x) {
    return sqrtf(x);
}

/* It saturates where the result would leave the normal floats. */
FORMULA lane lane_exp(lane x) {
    return expf(lane_min(88, lane_max(-87, x)));
}

FORMULA lane lane_if_equal(lane x, lane y, lane then, lane otherwise) {
    return x == y ? then : otherwise;
}

FORMULA lane lane_exp_unbounded(lane x) {
    return expf(x);
}

FORMULA lane lane_log(lane x) {
    return logf(x);
}

FORMULA lane lane_truncate(lane x) {
    return truncf(x);
}

FORMULA lane lane_round_to_bf16(lane x) {
    return bits_float(bf16_pair(0, x));
}

FORMULA lane lane_power_of_two_in(lane x) {
    return bits_float(float_bits(x) & 0x7f800000);
}

#include "compute/formulas.h"
