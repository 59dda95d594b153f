/*
 * LSSC, a lossy code for images. Each 4x4 block of a channel becomes two words: its minimum and maximum as
 * half floats, and for each pixel two bits that pick one of four even steps from the one to the other.
 */
#pragma once

#include "base/numbers.h"
#include "compute/tensor.h"

enum { LSSC_SIDE = 4, LSSC_PIXELS = LSSC_SIDE * LSSC_SIDE };

typedef struct {
    Shape shape; /* an image, with its channels last */
    float *values;
    uint32_t *code; /* (batch, block rows, block columns, 2, channels) */
} Lssc;

static inline size_t lssc_bytes(Shape shape) {
    int64_t blocks = divide_up(shape_height(shape), LSSC_SIDE) * divide_up(shape_width(shape), LSSC_SIDE);
    return (size_t)(shape_batch(shape) * blocks * 2 * shape_channels(shape)) * sizeof(uint32_t);
}
