/* Non-maximum suppression. A block has a list, and each of its threads a candidate, best first. */
#include "cuda/kernels/lanes.h"
#include "cuda/kernels/sort.h"

#include "compute/box_formulas.h"

typedef struct {
    Suppression job;
    Sorting sorting;
    const uint64_t *sorted;
    Corners *kept;
} Suppressing;

KERNEL(list_scores, Suppressing, suppressing) {
    const Suppression *job = &suppressing->job;
    EACH_INDEX (index, job->lists * job->rows)
        suppressing->sorting.keys[index] =
            ranking_key(float_bits(job->from[index * job->fields]), index % job->rows);
}

typedef struct {
    Corners box;
    uint32_t row;
    bool stands;
} Candidate;

FORMULA Candidate candidate_at(const Suppressing *suppressing, uint32_t list, uint32_t rank) {
    const Suppression *job = &suppressing->job;
    uint32_t rows = (uint32_t)job->rows,
             row = (uint32_t)suppressing->sorted[list * rows + MIN(rank, rows - 1)];
    const float *box = job->from + (list * rows + row) * job->fields + 1;
    Candidate candidate = {
        {box[BOX_LEFT], box[BOX_TOP], box[BOX_LEFT] + box[BOX_WIDTH], box[BOX_TOP] + box[BOX_HEIGHT]},
        row,
        rank < rows};
    return candidate;
}

FORMULA void face(Candidate *candidate, Corners kept, float threshold) {
    if (intersection_over_union(candidate->box, kept) >= threshold)
        candidate->stands = false;
}

/* Settles a warp's candidates among themselves, and gives a bit for each that is left. */
FORMULA uint32_t settle_warp(Candidate *candidate, float threshold) {
    for (uint32_t best = 0; best < WARP; best++) {
        if (!(__ballot_sync(0xffffffff, candidate->stands) >> best & 1))
            continue;
        Corners own = candidate->box;
        Corners kept = {__shfl_sync(0xffffffff, own.left, best), __shfl_sync(0xffffffff, own.top, best),
                        __shfl_sync(0xffffffff, own.right, best), __shfl_sync(0xffffffff, own.bottom, best)};
        if (threadIdx.x % WARP > best)
            face(candidate, kept, threshold);
    }
    return __ballot_sync(0xffffffff, candidate->stands);
}

/* The warps take turns to add to the `count` kept boxes. It gives the new count. */
FORMULA uint32_t settle_block(Candidate candidate, Corners *kept, float *sources, uint32_t count,
                              float threshold) {
    __shared__ uint32_t counts[BLOCK_WARPS];
    uint32_t faced = 0;
    for (uint32_t warp = 0; warp < BLOCK_WARPS; warp++) {
        for (; faced < count && candidate.stands; faced++)
            face(&candidate, kept[faced], threshold);
        if (threadIdx.x / WARP == warp) {
            uint32_t left = settle_warp(&candidate, threshold);
            uint32_t place = count + __popc(left & ((1U << threadIdx.x % WARP) - 1));
            if (candidate.stands) {
                kept[place] = candidate.box;
                sources[place] = (float)candidate.row;
            }
            if (threadIdx.x % WARP == 0)
                counts[warp] = count + __popc(left);
            candidate.stands = false;
        }
        __syncthreads();
        count = counts[warp];
    }
    return count;
}

KERNEL(keep_best, Suppressing, suppressing) {
    const Suppression *job = &suppressing->job;
    uint32_t rows = (uint32_t)job->rows;
    EACH_BLOCK_INDEX (list, job->lists) {
        float *sources = job->sources + list * rows;
        uint32_t count = 0;
        for (uint32_t first = 0; first < rows; first += BLOCK_THREADS)
            count = settle_block(candidate_at(suppressing, list, first + threadIdx.x),
                                 suppressing->kept + list * rows, sources, count, job->threshold);
        for (uint32_t place = count + threadIdx.x; place < rows; place += BLOCK_THREADS)
            sources[place] = -1;
    }
}

KERNEL(write_kept, Suppression, job) {
    EACH_INDEX (index, job->lists * job->rows * job->fields) {
        uint32_t place = index / job->fields, field = index % job->fields;
        int source = (int)job->sources[place];
        float absent = field == 0 ? job->absent_score : 0;
        job->to[index] =
            source < 0 ? absent : job->from[(place - place % job->rows + source) * job->fields + field];
    }
}

void cuda_suppress(Device *device, const Suppression *job) {
    int64_t rows = (int64_t)job->lists * job->rows;
    uint64_t *keys = (uint64_t *)job->workspace;
    Suppressing suppressing = {*job,
                               {keys, keys + rows, (uint32_t)job->lists, (uint32_t)job->rows},
                               nullptr,
                               (Corners *)(keys + 2 * rows)};
    LAUNCH(device, list_scores, blocks_for(device, rows), &suppressing);
    suppressing.sorted = sort_lists(device, suppressing.sorting);
    LAUNCH(device, keep_best, blocks_for(device, (int64_t)job->lists * BLOCK_THREADS), &suppressing);
    if (job->to)
        LAUNCH(device, write_kept, blocks_for(device, rows * job->fields), job);
}
