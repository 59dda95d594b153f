/* How a Sink's Sums are stored: a run of slots for each channel, each written once, so nothing is cleared. */
#pragma once

#include "cuda/kernels/kernel.h"

typedef struct {
    alignas(8) float first;
    float second;
} Slot;

FORMULA Slot *slots_of(const double *sums, int slot_count, int channel) {
    return (Slot *)sums + (int64_t)channel * slot_count;
}
