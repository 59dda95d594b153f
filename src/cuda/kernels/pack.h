/* Runs of neighbouring values that one thread moves at once, stored as f32 or as bf16. */
#pragma once

#include "cuda/kernels/kernel.h"

/* A pack's width is this or 1, and is always known when compiling. A wide one starts at a multiple of it. */
enum { WIDE = 8 };

/* The bound is a literal, so that packs get into registers before the compiler has worked out the width. */
#define EACH_VALUE(width)                      \
    UNROLL                                     \
    for (int value = 0; value < WIDE; value++) \
        if (value < (width))

typedef struct {
    float values[WIDE];
} Pack;

typedef struct {
    alignas(16) uint32_t words[4];
} Quad;

/* A pack as it was loaded. Unpacking it later lets a thread start several loads before it waits for one. */
typedef struct {
    Quad quads[2];
} Loaded;

/* Whether runs of this many values, one after another from `start`, can move as wide packs. */
static inline bool holds_packs(const void *start, int64_t run) {
    return (uintptr_t)start % sizeof(Quad) == 0 && run % WIDE == 0;
}

FORMULA float load_value(const void *tensor, int64_t at, ElementType type) {
    return type == TYPE_BF16 ? bits_float((uint32_t)((const uint16_t *)tensor)[at] << 16)
                             : ((const float *)tensor)[at];
}

FORMULA void store_value(const void *tensor, int64_t at, ElementType type, float value) {
    if (type == TYPE_BF16)
        ((uint16_t *)tensor)[at] = (uint16_t)bf16_pair(value, 0);
    else
        ((float *)tensor)[at] = value;
}

FORMULA Loaded start_load(const void *tensor, int64_t at, ElementType type, int width) {
    Loaded loaded = {};
    if (width == 1) {
        loaded.quads[0].words[0] = float_bits(load_value(tensor, at, type));
    } else if (type == TYPE_BF16) {
        loaded.quads[0] = *(const Quad *)((const uint16_t *)tensor + at);
    } else {
        loaded.quads[0] = *(const Quad *)((const float *)tensor + at);
        loaded.quads[1] = *(const Quad *)((const float *)tensor + at + 4);
    }
    return loaded;
}

FORMULA Pack unpacked(Loaded loaded, ElementType type, int width) {
    Pack pack = {};
    EACH_VALUE (width) {
        uint32_t pair = loaded.quads[0].words[value / 2];
        uint32_t narrow = value % 2 ? pair & 0xffff0000 : pair << 16;
        pack.values[value] =
            bits_float(width > 1 && type == TYPE_BF16 ? narrow : loaded.quads[value / 4].words[value % 4]);
    }
    return pack;
}

FORMULA Pack load_pack(const void *tensor, int64_t at, ElementType type, int width) {
    return unpacked(start_load(tensor, at, type, width), type, width);
}

FORMULA void store_pack(const void *tensor, int64_t at, ElementType type, int width, Pack pack) {
    Quad quad;
    if (width == 1) {
        store_value(tensor, at, type, pack.values[0]);
    } else if (type == TYPE_BF16) {
        EACH_VALUE (4)
            quad.words[value] = bf16_pair(pack.values[2 * value], pack.values[2 * value + 1]);
        *(Quad *)((uint16_t *)tensor + at) = quad;
    } else {
        UNROLL
        for (int first = 0; first < WIDE; first += 4) {
            EACH_VALUE (4)
                quad.words[value] = float_bits(pack.values[first + value]);
            *(Quad *)((float *)tensor + at + first) = quad;
        }
    }
}

FORMULA Pack pack_of(float each) {
    Pack pack;
    EACH_VALUE (WIDE)
        pack.values[value] = each;
    return pack;
}

/* From an optional vector with a value for each channel. */
FORMULA Pack channel_values(const float *vector, int channel, int width, float otherwise) {
    return vector ? load_pack(vector, channel, TYPE_F32, width) : pack_of(otherwise);
}
