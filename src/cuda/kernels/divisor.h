/* A GPU has no instruction that divides, so a divisor that the host knows becomes a product and a shift. */
#pragma once

#include "cuda/kernels/kernel.h"

typedef struct {
    uint32_t value, multiplier, shift;
} Divisor;

static inline Divisor divisor_of(int64_t value) {
    uint32_t shift = 31;
    while ((int64_t)1 << (shift - 31) < value)
        shift++;
    Divisor divisor = {(uint32_t)value, (uint32_t)divide_up((int64_t)1 << shift, MAX(value, 1)), shift};
    return divisor;
}

/* Exact below 2^31. */
FORMULA uint32_t quotient(uint32_t number, Divisor divisor) {
    return (uint32_t)((uint64_t)number * divisor.multiplier >> divisor.shift);
}

/* Takes the position along the fastest axis out of an index. */
FORMULA uint32_t split_off(uint32_t *index, Divisor size) {
    uint32_t rest = quotient(*index, size), position = *index - rest * size.value;
    *index = rest;
    return position;
}
