/* Sums of runs that differ in length. A block has some rows, and takes a run for each of its threads at a
 * time. */
#include "cuda/kernels/kernel.h"

typedef struct {
    RunSums job;
    uint32_t block_rows;
    bool spreads;
} RunPass;

/* Some rows' runs from `first` on. Run first + i lies between bounds[i] and bounds[i + 1]. */
typedef struct {
    uint32_t first_row, rows, first, runs;
    const uint32_t *bounds;
} Patch;

FORMULA const uint32_t *find_bounds(const RunSums *job, uint32_t first, uint32_t start) {
    __shared__ uint32_t bounds[BLOCK_THREADS + 1];
    uint32_t length = (uint32_t)job->length, end = (uint32_t)clipped_run(job, (int)(first + threadIdx.x), 0);
    end = MIN(end + (threadIdx.x == 0 ? start : 0), length);
    for (uint32_t distance = 1; distance <= BLOCK_THREADS; distance *= 2) {
        __syncthreads(); /* the last bounds have been read */
        bounds[threadIdx.x + 1] = end;
        if (threadIdx.x == 0)
            bounds[0] = start;
        __syncthreads();
        if (threadIdx.x >= distance)
            end = MIN(end + bounds[threadIdx.x + 1 - distance], length);
    }
    return bounds;
}

/* A run is summed by one thread, or by a warp. */
FORMULA void sum_patch(const RunSums *job, Patch patch, uint32_t team) {
    for (uint32_t index = threadIdx.x / team; index < patch.rows * patch.runs;
         index += BLOCK_THREADS / team) {
        uint32_t row = patch.first_row + index / patch.runs, run = index % patch.runs;
        float sum = 0;
        for (uint32_t at = patch.bounds[run] + threadIdx.x % team; at < patch.bounds[run + 1]; at += team)
            sum += job->from[row * job->length + at];
        if (team == WARP)
            sum = warp_sum(sum);
        if (threadIdx.x % team == 0)
            job->to[row * job->runs + patch.first + run] = sum;
    }
}

/* It is past the last run if none holds the position. */
FORMULA uint32_t run_holding(Patch patch, uint32_t at) {
    uint32_t run = 0;
    for (uint32_t step = BLOCK_THREADS; step > 0; step /= 2)
        if (run + step <= patch.runs && patch.bounds[run + step] <= at)
            run += step;
    return run;
}

FORMULA void spread_patch(const RunSums *job, Patch patch) {
    bool is_last = patch.first + patch.runs == (uint32_t)job->runs;
    uint32_t span = (is_last ? (uint32_t)job->length : patch.bounds[patch.runs]) - patch.bounds[0];
    for (uint32_t index = threadIdx.x; index < patch.rows * span; index += BLOCK_THREADS) {
        uint32_t row = patch.first_row + index / span, at = patch.bounds[0] + index % span,
                 run = run_holding(patch, at);
        job->to[row * job->length + at] =
            run < patch.runs ? job->from[row * job->runs + patch.first + run] : 0;
    }
}

KERNEL(pass_runs, RunPass, pass) {
    const RunSums *job = &pass->job;
    uint32_t first_row = blockIdx.x * pass->block_rows,
             rows = MIN(pass->block_rows, (uint32_t)job->rows - first_row);
    for (uint32_t first = 0, start = 0; first < (uint32_t)job->runs; first += BLOCK_THREADS) {
        Patch patch = {first_row, rows, first, MIN((uint32_t)BLOCK_THREADS, job->runs - first),
                       find_bounds(job, first, start)};
        if (pass->spreads)
            spread_patch(job, patch);
        else if (patch.bounds[patch.runs] - start >= patch.runs * WARP)
            sum_patch(job, patch, WARP);
        else
            sum_patch(job, patch, 1);
        start = patch.bounds[patch.runs];
    }
}

/* Every block finds the bounds for itself, so it gets several values for each thread. */
static void launch_runs(Device *device, const RunSums *job, bool spreads) {
    int64_t block_rows = divide_up(job->rows, blocks_for(device, divide_up(job->rows * job->length, 8)));
    RunPass pass = {*job, (uint32_t)block_rows, spreads};
    LAUNCH(device, pass_runs, (int)divide_up(job->rows, block_rows), &pass);
}

void cuda_sum_runs(Device *device, const RunSums *job) {
    launch_runs(device, job, false);
}

void cuda_spread_runs(Device *device, const RunSums *job) {
    launch_runs(device, job, true);
}
