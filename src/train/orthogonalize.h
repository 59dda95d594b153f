/* Muon's step: the nearest matrix, roughly, whose singular values are all one. */
#pragma once

#include "compute/device.h"

typedef struct {
    float *values; /* row-major */
    int rows, columns;
} Matrix;

/* In floats. */
int64_t orthogonalize_scratch(Matrix matrix);

/* In place, in the device's memory. The norm is the root of the matrix's sum of squares. */
void orthogonalize(Device *device, Matrix matrix, const float *inverse_norm, int iterations, float *scratch);
