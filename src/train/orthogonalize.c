/*
 * Newton-Schulz iteration. With the Gram matrix G = X'X, the product X (a + b G + c G G) keeps X's singular
 * vectors and takes each singular value s to a s + b s^3 + c s^5. Muon's coefficients push any s in (0, 1] to
 * about 0.7 to 1.2 in a few rounds. A wide matrix is treated as its transpose, so that G is the small one.
 */
#include "train/orthogonalize.h"

#include "base/numbers.h"
#include "compute/backend.h"

#include <string.h>

static const float LINEAR = 3.4445F, CUBIC = -4.7750F, QUINTIC = 2.0315F;
static const double SMALLEST_NORM = 1e-7;

int64_t orthogonalize_scratch(Matrix matrix) {
    int64_t side = MIN(matrix.rows, matrix.columns);
    return 2 * side * side + (int64_t)matrix.rows * matrix.columns;
}

/* Turns the Gram matrix of X into the factor that takes `scale` X to its next iterate. */
static void evaluate_polynomial(Device *device, int side, const float *gram, float scale, float *factor) {
    memcpy(factor, gram, (size_t)side * (size_t)side * sizeof *gram);
    device->backend->matmul(device, &(Matmul){side, side, side, gram, gram, factor, .alpha = QUINTIC * scale,
                                              .beta = CUBIC * scale});
    for (int64_t i = 0; i < side; i++)
        factor[i * side + i] += LINEAR * scale;
}

void orthogonalize(Device *device, Matrix matrix, double norm, int iterations, float *scratch) {
    bool tall = matrix.rows >= matrix.columns;
    int side = MIN(matrix.rows, matrix.columns);
    float *gram = scratch;
    float *factor = gram + (int64_t)side * side;
    float *x = matrix.values;
    float *next = factor + (int64_t)side * side;
    for (int iteration = 0; iteration < iterations; iteration++) {
        /* Dividing by the norm first brings every singular value to at most one. */
        float scale = iteration == 0 ? (float)(1 / MAX(norm, SMALLEST_NORM)) : 1;
        device->backend->matmul(device,
                                &(Matmul){side, side, MAX(matrix.rows, matrix.columns), x, x, gram,
                                          .transpose_a = tall, .transpose_b = !tall, .alpha = scale * scale});
        evaluate_polynomial(device, side, gram, scale, factor);
        device->backend->matmul(device, &(Matmul){matrix.rows, matrix.columns, side, tall ? x : factor,
                                                  tall ? factor : x, next, .alpha = 1});
        float *spare = x;
        x = next;
        next = spare;
    }
    if (x != matrix.values)
        memcpy(matrix.values, x, (size_t)matrix.rows * (size_t)matrix.columns * sizeof *x);
}
