/* Dropout. It is its own adjoint: the same key drops the same values. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t count;
    float probability;
    const uint64_t *key;
    const float *from;
    float *to;
    bool entirety; /* all values share one draw */
} Drop;
