/* Random numbers. Each depends only on the key and its index. */
#pragma once

#include <stdint.h>

typedef enum { DISTRIBUTION_UNIFORM, DISTRIBUTION_NORMAL } Distribution;

typedef struct {
    Distribution distribution;
    float mean, spread; /* half the width, or the deviation */
    const uint64_t *key;
    int64_t count;
    float *to;
} Draw;
