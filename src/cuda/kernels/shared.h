/* The C headers that kernels see, and what both dialects start from. */
#pragma once

#include "base/numbers.h"
#include "compute/norm_rules.h"
#include "cuda/map_pass.h"
#include "cuda/operations.h"
#include "cuda/sequence.h"

#include <string.h>

/* Every block has this many threads, and grids have one dimension. */
enum { WARP = 32, BLOCK_THREADS = 256, BLOCK_WARPS = BLOCK_THREADS / WARP };

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To nearest, and ties to even. */
static inline uint32_t bf16_bits(float value) {
    uint32_t bits = float_bits(value);
    return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
}
