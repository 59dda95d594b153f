/* Blocks sort short runs in shared memory, and then each pass merges pairs of runs. */
#include "cuda/kernels/sort.h"

enum { SHORT_RUN = 4 * BLOCK_THREADS };

typedef struct {
    Sorting sorting;
    uint32_t run; /* a power of two */
} SortPass;

/* Batcher's bitonic network. */
FORMULA void sort_shared(uint64_t *keys, uint32_t count) {
    for (uint32_t merged = 2; merged <= count; merged *= 2)
        for (uint32_t distance = merged / 2; distance > 0; distance /= 2) {
            for (uint32_t pair = threadIdx.x; pair < count / 2; pair += BLOCK_THREADS) {
                uint32_t at = 2 * pair - (pair & (distance - 1));
                uint64_t one = keys[at], other = keys[at + distance];
                if ((one > other) == !(at & merged)) {
                    keys[at] = other;
                    keys[at + distance] = one;
                }
            }
            __syncthreads();
        }
}

KERNEL(sort_runs, SortPass, pass) {
    __shared__ uint64_t keys[SHORT_RUN];
    uint32_t length = pass->sorting.length, runs = (length + pass->run - 1) / pass->run;
    EACH_BLOCK_INDEX (index, pass->sorting.lists * runs) {
        uint32_t first = index % runs * pass->run, count = MIN(pass->run, length - first);
        uint64_t *run = pass->sorting.keys + index / runs * length + first;
        for (uint32_t at = threadIdx.x; at < pass->run; at += BLOCK_THREADS)
            keys[at] = at < count ? run[at] : UINT64_MAX;
        __syncthreads();
        sort_shared(keys, pass->run);
        for (uint32_t at = threadIdx.x; at < count; at += BLOCK_THREADS)
            run[at] = keys[at];
    }
}

/* A key moves up by the number of smaller ones in the other run of its pair. */
KERNEL(merge_runs, SortPass, pass) {
    uint32_t length = pass->sorting.length, run = pass->run;
    EACH_INDEX (index, pass->sorting.lists * length) {
        uint32_t at = index % length, list = index - at, own = at & ~(run - 1),
                 other = MIN(own ^ run, length);
        uint64_t key = pass->sorting.keys[index];
        uint32_t below = keys_below(pass->sorting.keys + list + other, MIN(run, length - other), key);
        pass->sorting.spare[list + (own & ~run) + (at - own) + below] = key;
    }
}

const uint64_t *sort_lists(Device *device, Sorting sorting) {
    SortPass pass = {sorting, 1};
    while (pass.run < MIN(sorting.length, (uint32_t)SHORT_RUN))
        pass.run *= 2;
    int64_t runs = sorting.lists * divide_up(sorting.length, pass.run);
    LAUNCH(device, sort_runs, blocks_for(device, runs * BLOCK_THREADS), &pass);
    for (; pass.run < sorting.length; pass.run *= 2) {
        LAUNCH(device, merge_runs, blocks_for(device, (int64_t)sorting.lists * sorting.length), &pass);
        uint64_t *merged = pass.sorting.spare;
        pass.sorting.spare = pass.sorting.keys;
        pass.sorting.keys = merged;
    }
    return pass.sorting.keys;
}
