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

constexpr float LINEAR = 3.4445F;
constexpr float CUBIC = -4.7750F;
constexpr float QUINTIC = 2.0315F;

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

static void run_product(Device *device, Matmul job) {
    job.exact = true;
    device->backend->matmul(device, &job);
}

static void multiply(const Squares *squares, const float *a, const float *b, float *c) {
    int side = squares->side;
    run_product(squares->device, (Matmul){side, side, side, a, b, c, .alpha = 1});
}

static View spaced(int64_t count, int64_t step) {
    return (View){1, {count}, {step}};
}

static void copy_values(Device *device, const float *from, float *to, int64_t count) {
    device->backend->copy(device, &(Copy){from, spaced(count, 1), to, spaced(count, 1)});
}

static void copy(const Squares *squares, const float *from, float *to) {
    copy_values(squares->device, from, to, (int64_t)squares->side * squares->side);
}

/* Makes P from G. */
static void evaluate_polynomial(const Squares *squares) {
    Device *device = squares->device;
    int side = squares->side;
    copy(squares, squares->gram, squares->factor);
    run_product(device, (Matmul){side, side, side, squares->gram, squares->gram, squares->factor,
                                 .alpha = QUINTIC, .beta = CUBIC});
    device->backend->copy(device, &(Copy){.to = squares->factor,
                                          .to_view = spaced(side, side + 1),
                                          .accumulate = true,
                                          .fill = LINEAR});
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

void orthogonalize(Device *device, Matrix matrix, const float *inverse_norm, int iterations, float *scratch) {
    bool tall = matrix.rows >= matrix.columns;
    int side = MIN(matrix.rows, matrix.columns);
    int length = MAX(matrix.rows, matrix.columns);
    int64_t area = (int64_t)side * side;
    Squares squares = {device, side, scratch, scratch + area, scratch + 2 * area, scratch + 3 * area};
    float *x = matrix.values;
    float *next = scratch + SQUARE_COUNT * area;
    /* Three small products take the place of two large ones, which does not pay if X is nearly square. */
    int round = 3 * (int64_t)side < 2 * (int64_t)length ? LONGEST_ROUND : 1;
    /* Dividing by the norm first brings every singular value to at most one. */
    View all = spaced((int64_t)side * length, 1);
    device->backend->map(device, &(Map){MAP_MUL, {{x, all}, {inverse_norm, spaced(1, 1)}}, x, all});
    for (int done = 0; done < iterations; done += round) {
        run_product(device, (Matmul){side, side, length, x, x, squares.gram, .transpose_a = tall,
                                     .transpose_b = !tall, .alpha = 1});
        gather_factors(&squares, MIN(round, iterations - done));
        run_product(device, (Matmul){matrix.rows, matrix.columns, side, tall ? x : squares.product,
                                     tall ? squares.product : x, next, .alpha = 1});
        float *spare = x;
        x = next;
        next = spare;
    }
    if (x != matrix.values)
        copy_values(device, x, matrix.values, view_count(all));
}
