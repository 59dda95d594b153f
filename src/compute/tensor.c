#include "compute/tensor.h"

#include <stdio.h>

static void transpose_samples(int batch, int64_t rows, int64_t columns, const float *from, float *to) {
    for (int64_t start = 0; start < batch * rows * columns; start += rows * columns)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < columns; column++)
                to[start + column * rows + row] = from[start + row * columns + column];
}

static int64_t moved_axis(Shape shape) {
    return shape.channels_last ? shape_channels(shape) : 1;
}

void tensor_from_pytorch(Shape shape, const float *pytorch, float *stored) {
    int64_t channels = moved_axis(shape);
    transpose_samples(shape_batch(shape), channels, shape_sample_count(shape) / channels, pytorch, stored);
}

void tensor_to_pytorch(Shape shape, const float *stored, float *pytorch) {
    int64_t channels = moved_axis(shape);
    transpose_samples(shape_batch(shape), shape_sample_count(shape) / channels, channels, stored, pytorch);
}

ShapeText shape_text(Shape shape) {
    ShapeText result = {"one value"};
    int used = 0;
    for (int axis = 1; axis < shape.rank; axis++)
        used += snprintf(result.text + used, sizeof result.text - (size_t)used, axis > 1 ? "x%d" : "%d",
                         shape.sizes[axis]);
    return result;
}
