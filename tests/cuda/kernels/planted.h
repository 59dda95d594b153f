/* Small kernels, most of them wrong on purpose. */
#pragma once

#include "cuda/gpu.h"

/* clang-format off */
#define PLANTED_KERNELS(X) \
    X(add_step) \
    X(add_from_memory) \
    X(write_one_more) \
    X(read_far_beyond) \
    X(load_misaligned) \
    X(rotate) \
    X(rotate_without_barrier) \
    X(rotate_beyond_array) \
    X(sum_in_block) \
    X(pass_along) \
    X(diverge_at_barrier) \
    X(leave_before_barrier) \
    X(diverge_at_shuffle)
/* clang-format on */

typedef struct {
    float *values;
    int count;
    float step;
    const float *step_in_memory;
} Planted;

typedef void Plant(Device *device, const Planted *job);

#define DECLARE_PLANTED(name) Plant planted_##name;
PLANTED_KERNELS(DECLARE_PLANTED)
