/* Pooling by maximum or by sum. Cells outside the input are left out. `unpool` is the adjoint: from the small
 * tensor to the large one. */
#pragma once

#include "compute/stream.h"

typedef struct {
    int batch, channels;
    Window window;
    bool maximum;
    float scale;        /* of a sum */
    const float *order; /* a maximum compares values times this, per channel; may be null */
    Choice *choices;    /* written by a maximum unless null, and read by its adjoint */
    const float *from;
    float *to;
    bool averages; /* a sum is also divided by the number of its cells */
    ElementType type;
} Pooling;
