/* c = alpha * a * b + beta * c, for dense row-major matrices. A transposed one is stored the other way round.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int rows, columns, depth;
    const float *a, *b;
    float *c;
    bool transpose_a, transpose_b;
    float alpha, beta;
} Matmul;
