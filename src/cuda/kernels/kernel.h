/* What each file of kernels starts from. A primitive's launcher stands below its kernels. */
#pragma once

#include "cuda/kernels/dialect.h"

/* The index in the whole grid. No tensor has more than 2^31 values, and 32-bit division is far quicker. */
#define THREAD_INDEX (blockIdx.x * BLOCK_THREADS + threadIdx.x)
#define EACH_INDEX(index, count) \
    for (uint32_t index = THREAD_INDEX; index < (uint32_t)(count); index += gridDim.x * BLOCK_THREADS)
/* All threads of a warp, or of a block, get the same indices. */
#define EACH_WARP_INDEX(index, count) \
    for (uint32_t index = THREAD_INDEX / WARP; index < (uint32_t)(count); index += gridDim.x * BLOCK_WARPS)
#define EACH_BLOCK_INDEX(index, count) \
    for (uint32_t index = blockIdx.x; index < (uint32_t)(count); index += gridDim.x)

/* Enough blocks for so many threads, up to a number that keeps the whole GPU busy. */
static inline int blocks_for(Device *device, int64_t threads) {
    return (int)MIN(divide_up(threads, BLOCK_THREADS), 32 * gpu_of(device)->facts->multiprocessors);
}

static inline void launch_kernel(Device *device, const void *kernel, const char *name, int blocks,
                                 const void *arguments, size_t bytes) {
    Launch launch = {kernel, name, blocks, BLOCK_THREADS, arguments, bytes};
    if (blocks > 0)
        driver_launch(gpu_of(device)->stream, &launch);
}

#define LAUNCH(device, kernel, blocks, arguments)                                             \
    do {                                                                                      \
        const kernel##_arguments *typed = (arguments);                                        \
        launch_kernel(device, (const void *)(kernel), #kernel, blocks, typed, sizeof *typed); \
    } while (0)

/* ---- Reductions. Every thread of the warp or block must call them, and every one gets the result. ---- */

#define EACH_DISTANCE(distance) \
    UNROLL                      \
    for (int distance = WARP / 2; distance > 0; distance /= 2)

FORMULA float from_partner(float value, int distance) {
    return __shfl_xor_sync(0xffffffff, value, distance);
}

FORMULA float warp_sum(float value) {
    EACH_DISTANCE (distance)
        value += from_partner(value, distance);
    return value;
}

FORMULA double warp_sum_double(double value) {
    EACH_DISTANCE (distance)
        value += __shfl_xor_sync(0xffffffff, value, distance);
    return value;
}

FORMULA float warp_max(float value) {
    EACH_DISTANCE (distance)
        value = fmaxf(value, from_partner(value, distance));
    return value;
}

/* Gives each thread of every warp one warp's value, or `neutral`. */
FORMULA float from_warps(float value, float neutral) {
    __shared__ float values[BLOCK_WARPS];
    __syncthreads(); /* the last call's values have been read */
    if (threadIdx.x % WARP == 0)
        values[threadIdx.x / WARP] = value;
    __syncthreads();
    return threadIdx.x % WARP < BLOCK_WARPS ? values[threadIdx.x % WARP] : neutral;
}

FORMULA float block_sum(float value) {
    return warp_sum(from_warps(warp_sum(value), 0));
}

FORMULA float block_max(float value) {
    return warp_max(from_warps(warp_max(value), -INFINITY));
}
