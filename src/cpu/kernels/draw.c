/* Random tensors. */
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/stage.h"

#include "compute/random_formulas.h"

typedef struct {
    const Draw *job;
    int tasks;
} Work;

static void draw_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Draw job = *work->job;
    uint64_t key = *job.key;
    Range part = range_part(job.count, LINE_FLOATS, work->tasks, task);
    bool past_cache = outgrows_caches(job.count);
    for (int64_t at = part.first; at < range_end(part); at += LANES)
        store_result(job.to + at, drawn(&job, key, (bit_lane)lane_indices() + (uint32_t)at), job.count - at,
                     past_cache);
}

void PRIMITIVE(draw)(Device *device, const Draw *job) {
    Work work = {job,
                 task_count(device, job->distribution == DISTRIBUTION_NORMAL ? 4 * job->count : job->count,
                            INT32_MAX)};
    pool_run(device->pool, work.tasks, draw_task, &work);
}
