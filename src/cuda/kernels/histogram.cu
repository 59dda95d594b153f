/* Histograms, by atomic counts, and statistics, by partial results that are merged in a fixed order. */
#include "cuda/kernels/lanes.h"

#include "compute/histogram_formulas.h"

enum { SHARED_BINS = 4096, THREAD_VALUES = 8 };

typedef struct {
    Histogram job;
    float density;
    uint32_t blocks;
} Counting;

FORMULA lane edges_up_to(lane x, const float *edges, int count) {
    int found = 0;
    for (; count > 0; count /= 2)
        if (edges[found + (count - 1) / 2] <= x)
            found += count - count / 2;
    return (float)found;
}

/* The first bins are counted in the block, and join the totals at its end. */
KERNEL(count_values, Counting, counting) {
    __shared__ uint32_t tallies[SHARED_BINS];
    const Histogram *job = &counting->job;
    uint32_t *totals = (uint32_t *)job->workspace, shared_bins = (uint32_t)MIN(job->bins, SHARED_BINS);
    for (uint32_t bin = threadIdx.x; bin < shared_bins; bin += BLOCK_THREADS)
        tallies[bin] = 0;
    __syncthreads();
    EACH_INDEX (index, job->count) {
        uint32_t bin = (uint32_t)bin_of(job, job->values[index], counting->density);
        if (bin < shared_bins)
            atomicAdd(&tallies[bin], 1U);
        else
            atomicAdd(&totals[bin], 1U);
    }
    __syncthreads();
    for (uint32_t bin = threadIdx.x; bin < shared_bins; bin += BLOCK_THREADS)
        if (tallies[bin] > 0)
            atomicAdd(&totals[bin], tallies[bin]);
}

KERNEL(give_counts, Histogram, job) {
    EACH_INDEX (bin, job->bins)
        job->counts[bin] = (float)((const uint32_t *)job->workspace)[bin];
}

FORMULA void store_merged(Statistics own, Statistics *to) {
    __shared__ Statistics all[BLOCK_THREADS];
    for (uint32_t half = BLOCK_THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half)
            all[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half)
            own = merged(own, all[threadIdx.x + half]);
    }
    if (threadIdx.x == 0)
        *to = own;
}

KERNEL(measure_values, Histogram, job) {
    Statistics own = no_statistics();
    EACH_INDEX (index, job->count) {
        float x = job->values[index];
        Statistics single = {x, x, x, x * x};
        own = merged(own, single);
    }
    store_merged(own, (Statistics *)job->workspace + blockIdx.x);
}

KERNEL(give_statistics, Counting, counting) {
    Statistics own = no_statistics();
    EACH_INDEX (block, counting->blocks)
        own = merged(own, ((const Statistics *)counting->job.workspace)[block]);
    store_merged(own, (Statistics *)counting->job.counts);
}

static int block_count(Device *device, const Histogram *job) {
    return blocks_for(device, divide_up(job->count, THREAD_VALUES));
}

size_t cuda_histogram_bytes(Device *device, const Histogram *job) {
    return job->kind == BINS_STATISTICS ? (size_t)block_count(device, job) * sizeof(Statistics)
                                        : (size_t)job->bins * sizeof(uint32_t);
}

void cuda_histogram(Device *device, const Histogram *job) {
    int blocks = block_count(device, job);
    Counting counting = {*job, bin_density(job), (uint32_t)blocks};
    if (job->kind == BINS_STATISTICS) {
        LAUNCH(device, measure_values, blocks, job);
        LAUNCH(device, give_statistics, 1, &counting);
        return;
    }
    driver_clear(gpu_of(device)->stream, job->workspace, cuda_histogram_bytes(device, job));
    LAUNCH(device, count_values, blocks, &counting);
    LAUNCH(device, give_counts, blocks_for(device, job->bins), job);
}
