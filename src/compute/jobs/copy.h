/* The strided copy, which serves every operator that only rearranges values. */
#pragma once

#include "compute/view.h"

/*
 * The views have equal sizes. `from_view` may repeat elements and `to_view` may not. Both may lie in one
 * tensor, if they share no element.
 */
typedef struct {
    const float *from; /* Null stands for `fill` everywhere, and then `from_view` is not read */
    View from_view;
    float *to;
    View to_view;
    bool accumulate; /* add to what is there */
    float fill;
} Copy;
