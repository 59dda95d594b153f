/* nnc's own kernels round a convolution, which put tensors in the order that the libraries want. */
#pragma once

#include "compute/device.h"
#include "compute/stream.h"

/* A tensor as a matrix with a row for each window. Rows are padded with zeros to `width`, a multiple of 8. */
typedef struct {
    int batch, channels, width;
    Window window;
    ElementType type;
    void *tensor, *matrix;
} Unfolding;

void unfold(Device *device, const Unfolding *job);
/* The adjoint, from the matrix to the tensor. */
void fold(Device *device, const Unfolding *job);

/* The net keeps weights as (depth, outputs) in f32, and the libraries take (outputs, width) in any precision.
 */
typedef struct {
    float *master;
    void *packed;
    int depth, outputs, width;
} Packing;

enum { MAX_PACKINGS = 64 };

/* They wait, to be done in one launch. */
typedef struct {
    Packing items[MAX_PACKINGS];
    int count;
} Packings;

/* Does the Gpu's waiting packings. */
void pack_weights(Device *device);
void unpack_gradient(Device *device, const Packing *packing, bool accumulate);
