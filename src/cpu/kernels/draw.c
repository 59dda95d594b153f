/* Random tensors. */
#include "compute/jobs/draw.h"
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/stage.h"

typedef struct {
    const Draw *job;
    int tasks;
} Work;

/* Strictly between 0 and 1. */
ALWAYS_INLINE lane share_of(bit_lane bits) {
    return (__builtin_convertvector((int_lane)(bits >> 9), lane) + 0.5F) * 0x1p-23F;
}

/* Box and Muller's method. Half a turn's sines are distributed as a whole turn's. */
ALWAYS_INLINE lane normal(lane one, lane other) {
    return lane_sqrt(-2 * lane_log(one)) * lane_small_sine((other - 0.5F) * (float)M_PI);
}

static void draw_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Draw job = *work->job;
    uint64_t key = *job.key;
    Range part = range_part(job.count, LINE_FLOATS, work->tasks, task);
    bool past_cache = outgrows_caches(job.count);
    for (int64_t at = part.first; at < range_end(part); at += LANES) {
        lane share = share_of(lane_random_bits(key, at));
        lane value = job.distribution == DISTRIBUTION_UNIFORM
                         ? 2 * share - 1
                         : normal(share, share_of(lane_random_bits(~key, at)));
        store_result(job.to + at, job.mean + job.spread * value, job.count - at, past_cache);
    }
}

void PRIMITIVE(draw)(Device *device, const Draw *job) {
    Work work = {job,
                 task_count(device, job->distribution == DISTRIBUTION_NORMAL ? 4 * job->count : job->count,
                            INT32_MAX)};
    pool_run(device->pool, work.tasks, draw_task, &work);
}
