/* Batch norm's arithmetic, with a warp for each channel. */
#include "cuda/kernels/sums.h"

typedef struct {
    double first, second;
} Totals;

FORMULA Totals totals_of(const Norm *job, int channel) {
    Totals own = {0, 0};
    for (int slot = (int)threadIdx.x % WARP; slot < job->slot_count; slot += WARP) {
        Slot sums = slots_of(job->sums, job->slot_count, channel)[slot];
        own.first += sums.first;
        own.second += sums.second;
    }
    Totals totals = {warp_sum_double(own.first), warp_sum_double(own.second)};
    return totals;
}

/* Only the main stream runs norms, so one counter serves them all. */
static __device__ unsigned finished_blocks;

KERNEL(norm_channels, Norm, job) {
    double rate = norm_rate(job);
    EACH_WARP_INDEX (channel, job->channels) {
        Totals totals = totals_of(job, (int)channel);
        if (threadIdx.x % WARP == 0)
            norm_channel(job, (int)channel, rate, totals.first, totals.second);
    }
    /* The last block counts the batch, when all have read the count. */
    __threadfence();
    __syncthreads();
    if (job->sums && threadIdx.x == 0 && atomicInc(&finished_blocks, gridDim.x - 1) == gridDim.x - 1)
        *job->batches += 1;
}

KERNEL(norm_channels_backward, Norm, job) {
    EACH_WARP_INDEX (channel, job->channels) {
        Totals totals = totals_of(job, (int)channel);
        if (threadIdx.x % WARP == 0)
            norm_channel_backward(job, (int)channel, totals.first, totals.second);
    }
}

void cuda_norm(Device *device, const Norm *job) {
    LAUNCH(device, norm_channels, blocks_for(device, (int64_t)job->channels * WARP), job);
}

void cuda_norm_backward(Device *device, const Norm *job) {
    LAUNCH(device, norm_channels_backward, blocks_for(device, (int64_t)job->channels * WARP), job);
}
