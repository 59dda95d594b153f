/* Shapes and element types. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_RANK = 6 };

typedef enum { TYPE_F32, TYPE_BF16 } ElementType;

static inline size_t element_bytes(ElementType type) {
    return type == TYPE_BF16 ? 2 : 4;
}

/*
 * Sizes are in PyTorch's order, batch first. In memory every tensor is a matrix with one column per channel:
 * an image (N, C, H, W) keeps axis 1 last, and anything else, such as (N, D) or (N, T, D), is stored as
 * written.
 */
typedef struct {
    int rank;
    int sizes[MAX_RANK];
    bool channels_last;
} Shape;

static inline Shape image_shape(int batch, int channels, int height, int width) {
    return (Shape){4, {batch, channels, height, width}, true};
}

static inline int64_t shape_count(Shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    return count;
}

static inline int shape_batch(Shape shape) {
    return shape.sizes[0];
}

static inline int shape_channels(Shape shape) {
    return shape.sizes[shape.channels_last ? 1 : shape.rank - 1];
}

static inline int shape_height(Shape shape) {
    return shape.channels_last ? shape.sizes[2] : 1;
}

static inline int shape_width(Shape shape) {
    return shape.channels_last ? shape.sizes[3] : 1;
}

static inline int64_t shape_rows(Shape shape) {
    return shape_count(shape) / shape_channels(shape);
}

/* The number of values in one sample. */
static inline int64_t shape_sample_count(Shape shape) {
    return shape_count(shape) / shape_batch(shape);
}

/* Convert between PyTorch's element order and nnc's, on the host. The arrays must not overlap. */
void tensor_from_pytorch(Shape shape, const float *pytorch, float *stored);
void tensor_to_pytorch(Shape shape, const float *stored, float *pytorch);

/* Such as "64x56x56": one sample's sizes. */
typedef struct {
    char text[12 * MAX_RANK];
} ShapeText;

ShapeText shape_text(Shape shape);
