/* Sorting lists of keys, for other primitives. */
#pragma once

#include "cuda/kernels/kernel.h"

/* The keys of a list must differ. `spare` has room for them all. */
typedef struct {
    uint64_t *keys, *spare;
    uint32_t lists, length;
} Sorting;

/* Into rising order. The result is in either array. */
const uint64_t *sort_lists(Device *device, Sorting sorting);

/* How many of some sorted keys are below this one. */
FORMULA uint32_t keys_below(const uint64_t *keys, uint32_t count, uint64_t key) {
    uint32_t low = 0, high = count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
