/* Matrix products of any size on one thread, made of calls to the microkernel. */
#pragma once

#include "cpu/kernels/product.h"

/* Element (i, j) is at data[i * row + j * column]. One of the two steps is 1. */
typedef struct {
    const float *data;
    ptrdiff_t row, column;
} Strided;

static inline Strided strided_from(Strided matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row + column * matrix.column;
    return matrix;
}

static inline Strided strided_transposed(Strided matrix) {
    return (Strided){matrix.data, matrix.column, matrix.row};
}

/* Copies a matrix times `scale`, and fills each row up to whole vectors with zeros. */
void pack_rows(Strided from, int64_t rows, int64_t columns, float scale, float *to, ptrdiff_t to_row)
    PER_ISA(pack_rows);

/* A right-hand matrix as the microkernel reads it best: PANEL columns at a time, with no gaps. */
typedef struct {
    float *data;
    int64_t depth, columns;
} Panels;

static inline int64_t panels_floats(int64_t depth, int64_t columns) {
    return round_up(depth * round_up(columns, LANES), LINE_FLOATS);
}

/* Packs some of the columns. Here and below, their range starts at a multiple of PANEL. */
void pack_panels(Strided from, float scale, Panels to, Range columns) PER_ISA(pack_panels);

/* c = a * b, or c += a * b. Nothing beyond c's columns is touched. */
typedef struct {
    int64_t rows, columns, depth;
    Strided a, b;
    float *c;
    ptrdiff_t c_row;
    bool accumulate;
    Lookahead *ahead;
} Matrices;

/* For a b whose rows can be read in whole vectors. */
void multiply_rows(const Matrices *product) PER_ISA(multiply_rows);
/* Computes some of the columns, with `b` in place of the product's own b, depth and columns. */
void multiply_panels(const Matrices *product, Panels b, Range columns) PER_ISA(multiply_panels);
/* For any b, which it multiplies by `scale`. It packs what is worth packing, on the stack. */
void multiply_matrices(const Matrices *product, float scale) PER_ISA(multiply_matrices);
