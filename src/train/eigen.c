/* Jacobi's method: each rotation zeroes one pair of entries off the diagonal, until none is left. */
#include "train/eigen.h"

#include <math.h>
#include <stddef.h>

enum { SWEEPS = 12 }; /* convergence is quadratic, so even a few hundred rows need fewer */

static void rotate(double *one, double *other, ptrdiff_t stride, int count, double cosine, double sine) {
    for (ptrdiff_t i = 0; i < count * stride; i += stride) {
        double first = one[i];
        one[i] = cosine * first - sine * other[i];
        other[i] = sine * first + cosine * other[i];
    }
}

static void zero_entry(int size, double *matrix, double *vectors, ptrdiff_t p, ptrdiff_t q) {
    /* Of the angles that would do, this one also leaves the larger diagonal entry first. */
    double angle = atan2(-2 * matrix[p * size + q], matrix[p * size + p] - matrix[q * size + q]) / 2;
    double cosine = cos(angle);
    double sine = sin(angle);
    rotate(matrix + p * size, matrix + q * size, 1, size, cosine, sine);
    rotate(matrix + p, matrix + q, size, size, cosine, sine);
    rotate(vectors + p * size, vectors + q * size, 1, size, cosine, sine);
}

void eigen_decompose(int size, double *matrix, double *values, double *vectors) {
    for (int i = 0; i < size * size; i++)
        vectors[i] = i / size == i % size;
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int p = 0; p < size; p++)
            for (int q = p + 1; q < size; q++)
                zero_entry(size, matrix, vectors, p, q);
    for (int i = 0; i < size; i++)
        values[i] = matrix[i * size + i];
}
