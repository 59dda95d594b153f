/* The microkernel: the one loop that does the multiplications of every dense convolution. */
#pragma once

#include "cpu/kernels/lookahead.h"

/* The widest panel of b that one pass over a takes, as the registers allow. */
enum { PANEL_VECTORS = REGISTERS == 32 ? 4 : 2, PANEL = PANEL_VECTORS * LANES };

/* c = a * b, or c += a * b. Values of a are read singly, so its steps may transpose it. */
typedef struct {
    int rows, vectors, depth;
    const float *a;
    ptrdiff_t a_row, a_depth;
    const float *b;
    ptrdiff_t b_depth;
    float *c;
    ptrdiff_t c_row;
    bool accumulate;
    bool paired; /* each word of a and b holds two bf16 values, of neighbouring depths */

    Lookahead *ahead;
} Product;

enum { MAX_ROWS = 8 };

/* A tile's sums, one row of b and one value of a must fit in the registers. */
static inline int tile_rows(int vectors) {
    return MIN(MAX_ROWS, (REGISTERS - vectors - 1) / vectors);
}

void multiply(const Product *product) PER_ISA(multiply);

/* Copies a matrix of rows x columns, or writes its transpose; `add` adds to what is there. */
typedef struct {
    int64_t rows, columns;
    const float *from;
    ptrdiff_t from_row;
    float *to;
    ptrdiff_t to_row;
    bool transpose, add;
} MatrixCopy;

void matrix_copy(const MatrixCopy *copy) PER_ISA(matrix_copy);
