/* Where a net runs. */
#pragma once

#include "base/pool.h"
#include "compute/tensor.h"

typedef struct Backend Backend;

typedef struct {
    const Backend *backend;
    Pool *pool;
    const char *name;      /* the instruction set in use, such as "avx512" */
    ElementType precision; /* what was asked for, if the device has it; otherwise f32 */
    int sum_slots;         /* how many partial sums a Sink may keep for each channel */
} Device;

void device_close(Device *device);
