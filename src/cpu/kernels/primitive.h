/* What each of the CPU's primitives starts from. */
#pragma once

#include "base/numbers.h"
#include "compute/device.h"
#include "cpu/kernels/lanes.h"

/* The name of this instruction set's version of a primitive in compute/backend.h. */
#define PRIMITIVE(name) PRIMITIVE_FOR(name, ISA)
#define PRIMITIVE_FOR(name, isa) JOINED(cpu_##name##_, isa)
#define JOINED(first, second) first##second

/*
 * Threads' buffers come first in a workspace, this far apart. Layer after layer a thread then gets the same
 * memory, and need not take it from another core's cache.
 */
static inline ptrdiff_t thread_step(int64_t floats) {
    return round_up(floats, 256 << 10);
}

/* A pass that reads a tensor of this size and writes another leaves none of its results in a cache. */
static inline bool outgrows_caches(int64_t floats) {
    return floats >= 4 << 20;
}

/* How many tasks to make of `pieces` that together take about as long as copying `floats` values. */
static inline int task_count(const Device *device, int64_t floats, int64_t pieces) {
    enum { WORTH_A_THREAD = 8 << 10, WORTH_BALANCING = 256 << 10 };
    int threads = pool_threads(device->pool);
    int64_t wanted = floats >= (int64_t)WORTH_BALANCING * threads && threads > 1
                         ? device->sum_slots
                         : MIN(threads, floats / WORTH_A_THREAD);
    return (int)MAX(1, MIN(wanted, pieces));
}
