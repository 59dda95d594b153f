/* A linear map of each image's rows, and one of its columns: any way of resizing, and its adjoint. */
#pragma once

#include "compute/tensor.h"

typedef struct {
    int32_t output, input;
    float weight;
} Tap;

/* Output o is the weighted sum that taps[starts[o]] up to taps[starts[o + 1]] describe. */
typedef struct {
    int inputs, outputs;
    const int32_t *starts;
    const Tap *taps;
} Mixing;

/* Images are channels-last. For the size of its workspace, `resize_bytes` needs only the sizes. */
typedef struct {
    int batch, channels;
    Mixing y, x;
    const float *from;
    float *to;
    void *workspace;
    ElementType from_type, to_type; /* only an accelerator takes bf16 */
} Resize;
