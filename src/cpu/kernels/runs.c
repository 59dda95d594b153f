/* Sums of runs that differ in length, a vector of runs at a time. */
#include "compute/jobs/runs.h"
#include "cpu/kernels/fold.h"

enum { BLOCK_ROWS = 16 }; /* share the work of finding where the runs are */

typedef struct {
    const RunSums *job;
    int tasks;
    bool spreads;
} Work;

static int run_length(const RunSums *job, int run, int start) {
    float size = run < job->runs ? job->sizes[run] : 0;
    return size > 0 ? (int)fmin(size, job->length - start) : 0;
}

static void sum_some(const RunSums *job, int64_t row, int first, const int starts[LANES + 1]) {
    lane sums[LANES];
    for (int at = starts[0]; at < starts[LANES]; at += LINE_FLOATS)
        __builtin_prefetch(job->from + (row + BLOCK_ROWS) * job->length + at, 0, 2);
    for (int run = 0; run < LANES; run++) {
        sums[run] = ZERO;
        for (int at = starts[run]; at < starts[run + 1]; at += LANES)
            sums[run] += lane_load_first(job->from + row * job->length + at, starts[run + 1] - at);
    }
    lane_store_first(job->to + row * job->runs + first, fold_each_vector(FOLD_SUM, sums), job->runs - first);
}

static void fill_run(float *row, int64_t start, int64_t end, float value) {
    for (int64_t at = start; at < end; at += LANES)
        lane_store_first(row + at, lane_of(value), end - at);
}

static void run_block(const RunSums *job, Range rows, bool spreads) {
    int starts[LANES + 1] = {0};
    for (int first = 0; first < job->runs; first += LANES) {
        starts[0] = starts[LANES];
        for (int run = 0; run < LANES; run++)
            starts[run + 1] = starts[run] + run_length(job, first + run, starts[run]);
        for (int64_t row = rows.first; row < range_end(rows); row++)
            if (spreads)
                for (int run = 0; run < MIN(LANES, job->runs - first); run++)
                    fill_run(job->to + row * job->length, starts[run], starts[run + 1],
                             job->from[row * job->runs + first + run]);
            else
                sum_some(job, row, first, starts);
    }
    for (int64_t row = rows.first; spreads && row < range_end(rows); row++)
        fill_run(job->to + row * job->length, starts[LANES], job->length, 0);
}

static void runs_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const RunSums job = *work->job;
    Range rows = range_part(job.rows, 1, work->tasks, task);
    for (int64_t row = rows.first; row < range_end(rows); row += BLOCK_ROWS)
        run_block(&job, range_block(row, BLOCK_ROWS, range_end(rows)), work->spreads);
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
