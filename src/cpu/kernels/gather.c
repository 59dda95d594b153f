/* Gathering rows by index, and scattering their gradients. */
#include "compute/jobs/gather.h"
#include "cpu/kernels/region.h"

enum { CHUNK = 1024, AHEAD = 4 }; /* indices that are decoded at once, and picks by which to fetch early */

typedef struct {
    const Gather *job;
    int tasks;
} Work;

/* Pick i is row rows[i], with a share of the next; or nothing, if that is negative. */
typedef struct {
    const float *indices;
    int count;
    int32_t rows[CHUNK];
    float shares[CHUNK];
    bool plain; /* every pick is exactly one row */
} Chunk;

/* Many blocks share their indices, so the chunk may hold these already. */
static void decode(Chunk *chunk, const Gather *job, int64_t block, Range picks) {
    const float *indices = job->indices + block / job->blocks_per_list * job->picks + picks.first;
    if (chunk->indices == indices)
        return;
    const Gather own = *job; /* or every store could be changing it */
    int32_t odd = 0;
    for (int at = 0; at < picks.count; at++) {
        Pick pick = pick_of(&own, indices[at]);
        chunk->rows[at] = pick.row;
        chunk->shares[at] = pick.share;
        odd |= pick.row < 0 || pick.share != 0;
    }
    chunk->indices = indices;
    chunk->count = (int)picks.count;
    chunk->plain = !odd;
}

/* A task has some whole blocks if there are enough, and otherwise the same part of each. */
static Range own_blocks(const Work *work, int task) {
    int64_t blocks = work->job->blocks;
    return blocks >= work->tasks ? range_part(blocks, 1, work->tasks, task) : (Range){0, blocks};
}

static Range own_part(const Work *work, int task, int64_t count) {
    return work->job->blocks >= work->tasks ? (Range){0, count} : range_part(count, 1, work->tasks, task);
}

ALWAYS_INLINE void copy_row(const float *from, const float *next, float *to, int64_t width, bool past_cache) {
    for (int64_t at = 0; at < width; at += LANES) {
        fetch_to_l2(next + at);
        lane value = lane_load_first(from + at, width - at);
        if (past_cache)
            lane_store_past_cache(to + at, value);
        else
            lane_store_first(to + at, value, width - at);
    }
}

ALWAYS_INLINE void add_row(const float *from, float weight, float *to, int64_t width) {
    for (int64_t at = 0; at < width; at += LANES)
        lane_store_first(
            to + at, lane_load_first(to + at, width - at) + lane_load_first(from + at, width - at) * weight,
            width - at);
}

/* The processor foresees no reads from a table that is read in no order, so this fetches the next ones. */
static void gather_values(const Chunk *chunk, const float *table, float *to) {
    int pick = 0;
    for (; pick + LANES <= chunk->count; pick += LANES) {
        fetch_to_l2(table + 2 * CHUNK + pick);
        fetch_to_write(to + 2 * CHUNK + pick);
        UNROLL
        for (int index = pick; index < pick + LANES; index++)
            to[index] = table[chunk->rows[index]];
    }
    for (; pick < chunk->count; pick++)
        to[pick] = table[chunk->rows[pick]];
}

static void gather_chunk(const Chunk *chunk, const float *table, float *to, int64_t width, bool past_cache) {
    if (chunk->plain && width == 1) {
        gather_values(chunk, table, to);
        return;
    }
    for (int pick = 0; pick < chunk->count; pick++, to += width) {
        const float *row = table + MAX(chunk->rows[pick], 0) * width;
        float share = chunk->shares[pick];
        if (chunk->rows[pick] >= 0 && share == 0) {
            int32_t next = chunk->rows[MIN(pick + AHEAD, chunk->count - 1)];
            copy_row(row, table + MAX(next, 0) * width, to, width, past_cache);
            continue;
        }
        memset(to, 0, (size_t)width * sizeof *to);
        if (share != 0) {
            add_row(row, 1 - share, to, width);
            add_row(row + width, share, to, width);
        }
    }
}

static void gather_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Gather *job = work->job;
    bool past_cache =
        sink_goes_past_cache(&(Sink){(int)job->width, job->to, .rows = job->blocks * job->picks});
    Range blocks = own_blocks(work, task), picks = own_part(work, task, job->picks);
    Chunk chunk = {};
    for (int64_t pick = picks.first; pick < range_end(picks); pick += CHUNK)
        for (int64_t block = blocks.first; block < range_end(blocks); block++) {
            decode(&chunk, job, block, range_block(pick, CHUNK, range_end(picks)));
            gather_chunk(&chunk, job->from + block * job->rows * job->width,
                         job->to + (block * job->picks + pick) * job->width, job->width, past_cache);
        }
}

static bool holds(Range range, int64_t row) {
    return (uint64_t)(row - range.first) < (uint64_t)range.count;
}

static void scatter_chunk(const Chunk *chunk, const float *from, float *table, int64_t width, Range own) {
    if (chunk->plain && width == 1) {
        for (int pick = 0; pick < chunk->count; pick++)
            if (holds(own, chunk->rows[pick]))
                table[chunk->rows[pick]] += from[pick];
        return;
    }
    for (int pick = 0; pick < chunk->count; pick++, from += width) {
        int64_t row = chunk->rows[pick];
        float share = chunk->shares[pick];
        if (holds(own, row))
            add_row(from, 1 - share, table + row * width, width);
        if (share != 0 && holds(own, row + 1))
            add_row(from, share, table + (row + 1) * width, width);
    }
}

/* No two tasks write the same row, so the sums do not depend on timing. */
static void scatter_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Gather *job = work->job;
    Range blocks = own_blocks(work, task), rows = own_part(work, task, job->rows);
    Chunk chunk = {};
    for (int64_t block = blocks.first; block < range_end(blocks); block++) {
        float *table = job->to + block * job->rows * job->width;
        if (!job->accumulate)
            memset(table + rows.first * job->width, 0, (size_t)(rows.count * job->width) * sizeof *table);
        for (int64_t pick = 0; pick < job->picks; pick += CHUNK) {
            decode(&chunk, job, block, range_block(pick, CHUNK, job->picks));
            scatter_chunk(&chunk, job->from + (block * job->picks + pick) * job->width, table, job->width,
                          rows);
        }
    }
}

void PRIMITIVE(gather)(Device *device, const Gather *job) {
    int64_t picks = job->blocks * job->picks;
    Work work = {job, task_count(device, picks * job->width, picks)};
    pool_run(device->pool, work.tasks, gather_task, &work);
}

size_t PRIMITIVE(scatter_bytes)(Device *, const Gather *) {
    return 0;
}

void PRIMITIVE(scatter)(Device *device, const Gather *job) {
    int64_t floats = job->blocks * (job->picks + (job->accumulate ? 0 : job->rows)) * job->width;
    Work work = {job, task_count(device, floats, job->blocks * job->rows)};
    pool_run(device->pool, work.tasks, scatter_task, &work);
}
