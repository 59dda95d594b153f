/* LSSC's code. A lane is a channel of a block. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/jobs/lssc.h"
#include "compute/map_formulas.h"

#define FLOAT_SIGN 0x80000000U
#define HALF_TO_FLOAT_EXPONENT ((127U - 15) << 23)

/* What is too large for a half is held at the largest. */
FORMULA lane nearest_half(lane x) {
    return lane_round_to_f16(lane_clamp(x, -65504, 65504));
}

/* Subnormal halves go by way of whole numbers, since the CPU flushes subnormal floats to zero. */
FORMULA bit_lane bits_of_half(lane half) {
    lane size = lane_of_bits(lane_bits(half) & ~FLOAT_SIGN);
    bit_lane subnormal = lane_whole_part(lane_min(size, lane_of(1)) * 0x1p24F);
    bit_lane normal = (lane_bits(size) - HALF_TO_FLOAT_EXPONENT) >> 13 & 0x7fff;
    lane chosen = lane_if_at_most(size, lane_of(0x3ffp-24F), lane_of_bits(subnormal), lane_of_bits(normal));
    return lane_bits(chosen) | (lane_bits(half) & FLOAT_SIGN) >> 16;
}

FORMULA lane half_of_bits(bit_lane bits) {
    bit_lane size = bits & 0x7fff;
    lane subnormal = lane_of_whole(size) * 0x1p-24F,
         normal = lane_of_bits((size << 13) + HALF_TO_FLOAT_EXPONENT);
    lane chosen = lane_if_at_most(subnormal, lane_of(0x3ffp-24F), subnormal, normal);
    return lane_of_bits(lane_bits(chosen) | (bits << 16 & FLOAT_SIGN));
}

typedef struct {
    bit_lane ends, steps;
} BlockCode;

FORMULA BlockCode encoded(const lane values[LSSC_PIXELS]) {
    lane low = values[0], high = low;
    UNROLL
    for (int pixel = 1; pixel < LSSC_PIXELS; pixel++) {
        low = lane_min(low, values[pixel]);
        high = lane_max(high, values[pixel]);
    }
    low = nearest_half(low);
    high = nearest_half(high);
    lane scale = 3 / lane_max(lane_of(1e-6F), high - low);
    lane half_step = (high - low) * (1.F / 6) * scale;
    BlockCode code = {bits_of_half(low) | bits_of_half(high) << 16, lane_bits(lane_of(0))};
    UNROLL
    for (int pixel = 0; pixel < LSSC_PIXELS; pixel++) {
        lane step = lane_min(lane_max((values[pixel] - low) * scale + half_step, lane_of(0)), lane_of(3));
        code.steps |= lane_whole_part(step) << 2 * pixel;
    }
    return code;
}

typedef struct {
    lane low, lower, upper, high;
} Levels;

FORMULA Levels levels_of(bit_lane ends) {
    lane low = half_of_bits(ends), high = half_of_bits(ends >> 16), third = (high - low) / 3;
    Levels levels = {low, lane_round_to_f16(low + third), lane_round_to_f16(high - third), high};
    return levels;
}

FORMULA lane decoded(Levels levels, bit_lane steps, int pixel) {
    return lane_if_bit(steps, 2 * pixel + 1, lane_if_bit(steps, 2 * pixel, levels.high, levels.upper),
                       lane_if_bit(steps, 2 * pixel, levels.lower, levels.low));
}
