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

#include "compute/formulas.h"
