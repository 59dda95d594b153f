/* Dropout. Whether a value is kept is a hash of the key and its index, so no mask is stored. */
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/stage.h"

#include "compute/random_formulas.h"

typedef struct {
    const Drop *job;
    int tasks;
} Work;

static void drop_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Drop job = *work->job;
    Dropping dropping = dropping_of(&job);
    bool past_cache = outgrows_caches(job.count);
    Range part = range_part(job.count, LINE_FLOATS, work->tasks, task);
    bit_lane indices = ((bit_lane)lane_indices() + (uint32_t)part.first) * dropping.index_step;
    for (int64_t at = part.first; at < range_end(part); at += LANES, indices += LANES * dropping.index_step) {
        lane value = lane_load_first(job.from + at, job.count - at);
        store_result(job.to + at, dropped(dropping, indices, value), job.count - at, past_cache);
    }
}

void PRIMITIVE(drop)(Device *device, const Drop *job) {
    Work work = {job, task_count(device, job->count, INT32_MAX)};
    pool_run(device->pool, work.tasks, drop_task, &work);
}
