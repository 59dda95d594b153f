/* Sums of runs that differ in length, in squares of LANES rows and LANES runs. */
#include "compute/jobs/runs.h"
#include "cpu/kernels/fold.h"

typedef struct {
    const RunSums *job;
    int tasks;
    bool spreads;
} Work;

/* One run of each row, with a lane for each. The rows share the loop, whose length is hard to predict. */
ALWAYS_INLINE lane sum_run(const RunSums *job, Range rows, int start, int end) {
    lane sums[LANES] = {{}};
    for (int at = start; at < end; at += LANES) {
        const float *from = job->from + rows.first * job->length + at;
        int count = MIN(end - at, LANES);
        UNROLL
        for (int row = 0; row < LANES; row++, from += job->length) {
            if (row >= rows.count)
                break;
            __builtin_prefetch(from + (ptrdiff_t)LANES * job->length, 0, 2);
            sums[row] += lane_load_first(from, count);
        }
    }
    return fold_each_vector(FOLD_SUM, sums);
}

static void sum_square(const RunSums *job, Range rows, int first, const int starts[LANES + 1]) {
    lane sums[LANES];
    for (int run = 0; run < LANES; run++)
        sums[run] = starts[run] < starts[run + 1] ? sum_run(job, rows, starts[run], starts[run + 1]) : ZERO;
    lane_transpose(sums);
    for (int row = 0; row < rows.count; row++)
        lane_store_first(job->to + (rows.first + row) * job->runs + first, sums[row], job->runs - first);
}

static void fill_run(float *row, int64_t start, int64_t end, float value) {
    for (int64_t at = start; at < end; at += LANES)
        lane_store_first(row + at, lane_of(value), end - at);
}

static void run_block(const RunSums *job, Range rows, bool spreads) {
    int starts[LANES + 1] = {};
    for (int first = 0; first < job->runs; first += LANES) {
        starts[0] = starts[LANES];
        for (int run = 0; run < LANES; run++)
            starts[run + 1] = starts[run] + clipped_run(job, first + run, starts[run]);
        if (!spreads)
            sum_square(job, rows, first, starts);
        for (int64_t row = rows.first; spreads && row < range_end(rows); row++)
            for (int run = 0; run < MIN(LANES, job->runs - first); run++)
                fill_run(job->to + row * job->length, starts[run], starts[run + 1],
                         job->from[row * job->runs + first + run]);
    }
    for (int64_t row = rows.first; spreads && row < range_end(rows); row++)
        fill_run(job->to + row * job->length, starts[LANES], job->length, 0);
}

static void runs_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const RunSums job = *work->job;
    Range rows = range_part(job.rows, 1, work->tasks, task);
    for (int64_t row = rows.first; row < range_end(rows); row += LANES)
        run_block(&job, range_block(row, LANES, range_end(rows)), work->spreads);
}

static void run(Device *device, const RunSums *job, bool spreads) {
    Work work = {job, task_count(device, job->rows * job->length, job->rows), spreads};
    pool_run(device->pool, work.tasks, runs_task, &work);
}

void PRIMITIVE(sum_runs)(Device *device, const RunSums *job) {
    run(device, job, false);
}

void PRIMITIVE(spread_runs)(Device *device, const RunSums *job) {
    run(device, job, true);
}
