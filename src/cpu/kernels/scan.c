/* Running sums. A vector always holds separate sums, so that each is added up in order. */
#include "compute/jobs/scan.h"
#include "cpu/kernels/stage.h"

enum {
    BLOCK_COLUMNS = 1024,
    FEWEST_TRANSPOSED = LANES / 4 + 1,
    LONGEST_FETCHED = 2048 /* the next rows are fetched meanwhile, if they fit in a cache */
};

typedef struct {
    const Scan *job;
    int64_t pieces;
    int tasks;
} Work;

static inline int64_t in_order(const Scan *job, int64_t index, int64_t count) {
    return job->reverse ? count - 1 - index : index;
}

ALWAYS_INLINE void fetch_pair(const Scan *job, int64_t at) {
    fetch_to_l2(job->from + at);
    fetch_to_write(job->to + at);
}

static void scan_columns(const Scan *original, int64_t outer, Range columns) {
    const Scan job = *original;
    lane sums[BLOCK_COLUMNS / LANES];
    int64_t ahead = divide_up(BLOCK_COLUMNS, job.inner) * (job.reverse ? -job.inner : job.inner);
    memset(sums, 0, (size_t)round_up(columns.count, LANES) * sizeof(float));
    for (int64_t index = 0; index < job.length; index++) {
        int64_t start = (outer * job.length + in_order(&job, index, job.length)) * job.inner + columns.first;
        for (int64_t at = 0; at < columns.count; at += LANES) {
            fetch_pair(&job, start + at + ahead);
            lane before = sums[at / LANES];
            lane after = sums[at / LANES] =
                before + lane_load_first(job.from + start + at, columns.count - at);
            lane_store_first(job.to + start + at, job.exclusive ? before : after, columns.count - at);
        }
    }
}

static void scan_row(const Scan *original, int64_t row) {
    const Scan job = *original;
    float sum = 0;
    for (int64_t index = 0; index < job.length; index++) {
        int64_t at = row * job.length + in_order(&job, index, job.length);
        float before = sum;
        sum += job.from[at];
        job.to[at] = job.exclusive ? before : sum;
    }
}

ALWAYS_INLINE lane scan_square(const Scan *job, const float *from, float *to, int64_t rows, int64_t width,
                               lane sum, bool reverse) {
    lane square[LANES];
    UNROLL
    for (int row = 0; row < LANES; row++)
        square[row] = lane_load_first(from + MIN(row, rows - 1) * job->length, width);
    lane_transpose(square);
    UNROLL
    for (int index = 0; index < LANES; index++) {
        lane *column = &square[reverse ? LANES - 1 - index : index], before = sum;
        sum += *column;
        *column = job->exclusive ? before : sum;
    }
    lane_transpose(square);
    UNROLL
    for (int row = 0; row < LANES; row++)
        if (row < rows)
            lane_store_first(to + row * job->length, square[row], width);
    return sum;
}

/* Up to LANES rows, in squares that are turned so that each row has a lane. */
static void scan_rows(const Scan *original, Range rows) {
    const Scan job = *original;
    alignas(64) float stage[LANES * LONGEST_FETCHED];
    bool fetches = job.length <= LONGEST_FETCHED, staged = fetches && outgrows_caches(job.outer * job.length);
    int64_t squares = divide_up(job.length, LANES), start = rows.first * job.length;
    const float *from = job.from + start;
    float *to = staged ? stage : job.to + start;
    ptrdiff_t ahead = rows.count * job.length;
    lane sum = {};
    for (int64_t index = 0; index < squares; index++) {
        for (int at = 0; fetches && at < LANES * LANES; at += LINE_FLOATS, ahead += LINE_FLOATS) {
            fetch_to_l2(from + ahead);
            if (!staged)
                fetch_to_write(to + ahead);
        }
        int64_t first = in_order(&job, index, squares) * LANES, width = job.length - first;
        sum = job.reverse ? scan_square(&job, from + first, to + first, rows.count, width, sum, true)
                          : scan_square(&job, from + first, to + first, rows.count, width, sum, false);
    }
    if (staged)
        leave_stage(stage, job.to + start, rows.count * job.length);
}

static void scan_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Scan *job = work->job;
    int64_t blocks = divide_up(job->inner, BLOCK_COLUMNS);
    Range pieces = range_part(work->pieces, 1, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++) {
        Range rows = range_block(piece * LANES, LANES, job->outer);
        if (job->inner > 1)
            scan_columns(job, piece / blocks,
                         range_block(piece % blocks * BLOCK_COLUMNS, BLOCK_COLUMNS, job->inner));
        else if (rows.count >= FEWEST_TRANSPOSED)
            scan_rows(job, rows);
        else
            for (int64_t row = rows.first; row < range_end(rows); row++)
                scan_row(job, row);
    }
}

void PRIMITIVE(scan)(Device *device, const Scan *job) {
    int64_t pieces =
        job->inner > 1 ? job->outer * divide_up(job->inner, BLOCK_COLUMNS) : divide_up(job->outer, LANES);
    Work work = {job, pieces, task_count(device, job->outer * job->length * job->inner, pieces)};
    pool_run(device->pool, work.tasks, scan_task, &work);
}
