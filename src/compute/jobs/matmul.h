/* c = alpha * a * b + beta * c, for row-major matrices. A transposed one is stored the other way round. */
#pragma once

#include "compute/tensor.h"

enum { MAX_MATMUL_AXES = MAX_RANK - 1 };

/* Floats from one matrix of a batch to the next. Where c's step is 0, the products are summed. */
typedef struct {
    int64_t size;
    ptrdiff_t a, b, c;
} MatmulAxis;

typedef struct {
    int rows, columns, depth;
    const float *a, *b;
    float *c; /* not read if beta is 0 */
    bool transpose_a, transpose_b;
    float alpha, beta;
    ptrdiff_t a_step, b_step, c_step; /* between rows as they are stored; 0 if there are no gaps */
    int axis_count;
    MatmulAxis axes[MAX_MATMUL_AXES];
    bool exact; /* in f32, whatever the device's precision */
} Matmul;
