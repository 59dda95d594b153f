/* Running sums along the middle axis of (outer, length, inner). */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t outer, length, inner;
    bool exclusive, reverse;
    const float *from;
    float *to;
} Scan;
