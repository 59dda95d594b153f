#include "cuda/kernels/planted.h"

#include "cuda/kernels/pack.h"

KERNEL(add_step, Planted, job) {
    EACH_INDEX (index, job->count)
        job->values[index] += job->step;
}

KERNEL(add_from_memory, Planted, job) {
    EACH_INDEX (index, job->count)
        job->values[index] += *job->step_in_memory;
}

KERNEL(write_one_more, Planted, job) {
    EACH_INDEX (index, job->count + 1)
        job->values[index] = 0;
}

KERNEL(read_far_beyond, Planted, job) {
    EACH_INDEX (index, job->count)
        job->values[index] = job->values[index + 64];
}

KERNEL(load_misaligned, Planted, job) {
    store_pack(job->values, 0, TYPE_F32, WIDE, load_pack(job->values, 2, TYPE_F32, WIDE));
}

/* ---- These take one block's worth of values. ---- */

/* Twice, each value moves down by one place. */
FORMULA void rotate_twice(float *values, bool waits_for_readers, unsigned places) {
    __shared__ float ring[BLOCK_THREADS];
    for (int round = 0; round < 2; round++) {
        if (waits_for_readers)
            __syncthreads();
        ring[threadIdx.x] = values[threadIdx.x];
        __syncthreads();
        values[threadIdx.x] = ring[(threadIdx.x + 1) % places];
    }
}

KERNEL(rotate, Planted, job) {
    rotate_twice(job->values, true, BLOCK_THREADS);
}

KERNEL(rotate_without_barrier, Planted, job) {
    rotate_twice(job->values, false, BLOCK_THREADS);
}

KERNEL(rotate_beyond_array, Planted, job) {
    rotate_twice(job->values, true, BLOCK_THREADS + 1);
}

KERNEL(sum_in_block, Planted, job) {
    job->values[threadIdx.x] = block_sum(job->values[threadIdx.x]);
}

/* Each lane takes from the one below, and adds how many of its warp hold a multiple of three. */
KERNEL(pass_along, Planted, job) {
    float own = job->values[threadIdx.x];
    int multiples = __popc(__ballot_sync(0xffffffff, (int)own % 3 == 0));
    job->values[threadIdx.x] = __shfl_up_sync(0xffffffff, own, 1) + (float)multiples;
}

KERNEL(diverge_at_barrier, Planted, job) {
    if (threadIdx.x < WARP)
        __syncthreads();
    job->values[threadIdx.x] = 0;
    __syncthreads();
}

KERNEL(leave_before_barrier, Planted, job) {
    if (threadIdx.x == 100)
        return;
    job->values[threadIdx.x] = block_sum(1);
}

KERNEL(diverge_at_shuffle, Planted, job) {
    if (threadIdx.x % 2)
        job->values[threadIdx.x] = warp_sum(1);
}

#define LAUNCHER(name)                                             \
    void planted_##name(Device *device, const Planted *job) {      \
        LAUNCH(device, name, blocks_for(device, job->count), job); \
    }
PLANTED_KERNELS(LAUNCHER)
