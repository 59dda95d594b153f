/* Local response norm. The terms of its sums go through rows with zeros in between, so no sum has an edge. */
#include "compute/jobs/response.h"
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/stage.h"

#include "compute/response_formulas.h"

enum { TILE_FLOATS = 2048 };

typedef struct {
    Response job;
    int64_t tile_rows;
    ptrdiff_t gap, row_step, tile_step, thread_floats;
    int tasks;
    bool past_cache;
} Work;

typedef enum { SQUARE, DIVIDE, SPLIT_GRADIENT, ADD_SHARES } Pass;

ALWAYS_INLINE lane sum_around(const float *terms, int before, int after) {
    lane sum = lane_load(terms - before);
    for (int distance = 1 - before; distance <= after; distance++)
        sum += lane_load(terms + distance);
    return sum;
}

/* A value's gradient has a part through its own output, and a share of each sum that it is in. */
ALWAYS_INLINE void pass_vector(const Work *work, int64_t at, int64_t width, float *squares, Pass pass) {
    const Response *job = &work->job;
    float *shares = squares + work->tile_step, *own_parts = shares + work->tile_step;
    lane x = lane_load_first(job->input + at, width);
    if (pass == SQUARE) {
        lane_store(squares, x * x);
        return;
    }
    if (pass == ADD_SHARES) {
        lane shared = -2 * job->alpha * job->beta * x * sum_around(shares, job->after, job->before);
        store_result(job->result + at, lane_load(own_parts) + shared, width, work->past_cache);
        return;
    }
    fetch_to_l2(job->input + at + TILE_FLOATS);
    if (!work->past_cache)
        fetch_to_write(job->result + at + TILE_FLOATS);
    lane base = job->kappa + job->alpha * sum_around(squares, job->before, job->after);
    lane factor = inverse_power(base, job->beta);
    if (pass == SPLIT_GRADIENT) {
        fetch_to_l2(job->output_gradient + at + TILE_FLOATS);
        factor *= lane_load_first(job->output_gradient + at, width);
        lane_store_first(shares, factor * x / base, width);
        lane_store(own_parts, factor);
    } else {
        store_result(job->result + at, factor * x, width, work->past_cache);
    }
}

ALWAYS_INLINE void pass_tile(const Work *work, Range rows, float *squares, Pass pass) {
    const Response *job = &work->job;
    for (int64_t row = rows.first; row < range_end(rows); row++, squares += work->row_step)
        for (int channel = 0; channel < job->channels; channel += LANES)
            pass_vector(work, row * job->channels + channel, job->channels - channel, squares + channel,
                        pass);
}

static void response_task(void *context, int task, int thread) {
    const Work work = *(const Work *)context;
    float *own = (float *)work.job.workspace + thread * work.thread_floats;
    memset(own, 0, sizeof(float) * (size_t)(2 * work.tile_step));
    Range share = range_part(work.job.rows, 1, work.tasks, task);
    for (int64_t first = share.first; first < range_end(share); first += work.tile_rows) {
        Range rows = range_block(first, work.tile_rows, range_end(share));
        pass_tile(&work, rows, own + work.gap, SQUARE);
        if (work.job.output_gradient) {
            pass_tile(&work, rows, own + work.gap, SPLIT_GRADIENT);
            pass_tile(&work, rows, own + work.gap, ADD_SHARES);
        } else {
            pass_tile(&work, rows, own + work.gap, DIVIDE);
        }
    }
}

static Work divide_work(const Device *device, const Response *job) {
    Work work = {*job, .gap = round_up(MAX(job->before, job->after), LANES)};
    work.row_step = work.gap + round_up(job->channels, LANES);
    work.tile_rows = divide_up(TILE_FLOATS, work.row_step);
    work.tile_step = work.tile_rows * work.row_step + work.gap;
    work.thread_floats = thread_step(3 * work.tile_step);
    work.past_cache = job->channels % LINE_FLOATS == 0 && outgrows_caches(job->rows * job->channels);
    work.tasks = task_count(device, 4 * job->rows * work.row_step, job->rows);
    return work;
}

size_t PRIMITIVE(response_bytes)(Device *device, const Response *job) {
    return sizeof(float) * (size_t)(divide_work(device, job).thread_floats * pool_threads(device->pool));
}

void PRIMITIVE(response)(Device *device, const Response *job) {
    Work work = divide_work(device, job);
    pool_run(device->pool, work.tasks, response_task, &work);
}
