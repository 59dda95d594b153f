/*
 * Newton-Schulz iteration. With the Gram matrix G = X'X, multiplying X by P = a + b G + c G G keeps its
 * singular vectors and takes each singular value s to a s + b s^3 + c s^5. Muon's coefficients push any s in
 * (0, 1] to about 0.7 to 1.2 in a few iterations. A wide matrix is treated as its transpose, so that G is the
 * small one.
 *
 * The next Gram matrix is P G P, which takes only small products. So a round of several iterations reads X
 * just twice: to make the first G, and to apply the product of all the P.
 */
#include "train/orthogonalize.h"

#include "base/numbers.h"
#include "compute/backend.h"

#include <string.h>

static const float LINEAR = 3.4445F, CUBIC = -4.7750F, QUINTIC = 2.0315F;
static const double SMALLEST_NORM = 1e-7;

/* Each iteration magnifies G's rounding errors up to a * a times, so G must soon be made afresh from X. */
enum { LONGEST_ROUND = 3 };

/* Matrices of G's size. */
enum { SQUARE_COUNT = 4 };
typedef struct {
    Device *device;
    int side;
    float *gram, *factor, *product, *spare;
} Squares;

int64_t orthogonalize_scratch(Matrix matrix) {
    int64_t side = MIN(matrix.rows, matrix.columns);
    return SQUARE_COUNT * side * side + (int64_t)matrix.rows * matrix.columns;
}

static void multiply(const Squares *squares, const float *a, const float *b, float *c) {
    int side = squares->side;
    squares->device->backend->matmul(squares->device, &(Matmul){side, side, side, a, b, c, .alpha = 1});
}

static void copy(const Squares *squares, const float *from, float *to) {
    memcpy(to, from, (size_t)squares->side * (size_t)squares->side * sizeof *to);
}

/* Makes P from G. */
static void evaluate_polynomial(const Squares *squares) {
    int side = squares->side;
    copy(squares, squares->gram, squares->factor);
    squares->device->backend->matmul(squares->device,
                                     &(Matmul){side, side, side, squares->gram, squares->gram,
                                               squares->factor, .alpha = QUINTIC, .beta = CUBIC});
    for (int64_t i = 0; i < side; i++)
        squares->factor[i * side + i] += LINEAR;
}

/* From the first G, makes the product of this many iterations' P. */
static void gather_factors(const Squares *squares, int iterations) {
    evaluate_polynomial(squares);
    copy(squares, squares->factor, squares->product);
    for (int iteration = 1; iteration < iterations; iteration++) {
        multiply(squares, squares->gram, squares->factor, squares->spare);
        multiply(squares, squares->factor, squares->spare, squares->gram);
        evaluate_polynomial(squares);
        multiply(squares, squares->product, squares->factor, squares->spare);
        copy(squares, squares->spare, squares->product);
    }
}

void orthogonalize(Device *device, Matrix matrix, double norm, int iterations, float *scratch) {
    bool tall = matrix.rows >= matrix.columns;
    int side = MIN(matrix.rows, matrix.columns);
    int length = MAX(matrix.rows, matrix.columns);
    int64_t area = (int64_t)side * side;
    Squares squares = {device, side, scratch, scratch + area, scratch + 2 * area, scratch + 3 * area};
    float *x = matrix.values;
    float *next = scratch + SQUARE_COUNT * area;
    /* Three small products take the place of two large ones, which does not pay if X is nearly square. */
    int round = 3 * (int64_t)side < 2 * (int64_t)length ? LONGEST_ROUND : 1;
    for (int done = 0; done < iterations; done += round) {
        /* Dividing by the norm first brings every singular value to at most one. */
        float scale = done == 0 ? (float)(1 / MAX(norm, SMALLEST_NORM)) : 1;
        device->backend->matmul(device, &(Matmul){side, side, length, x, x, squares.gram, .transpose_a = tall,
                                                  .transpose_b = !tall, .alpha = scale * scale});
        gather_factors(&squares, MIN(round, iterations - done));
        device->backend->matmul(device,
                                &(Matmul){matrix.rows, matrix.columns, side, tall ? x : squares.product,
                                          tall ? squares.product : x, next, .alpha = scale});
        float *spare = x;
        x = next;
        next = spare;
    }
    if (x != matrix.values)
        memcpy(matrix.values, x, (size_t)matrix.rows * (size_t)matrix.columns * sizeof *x);
}
