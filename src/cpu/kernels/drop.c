/* Dropout. Whether a value is kept is a hash of the key and its index, so no mask is stored. */
#include "compute/jobs/drop.h"
#include "cpu/kernels/lane_math.h"
#include "cpu/kernels/stage.h"

typedef struct {
    const Drop *job;
    int tasks;
} Work;

static void drop_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Drop job = *work->job;
    uint64_t key = *job.key;
    int threshold = (int)(job.probability * 0x1p24F);
    float scale = job.probability < 1 ? 1 / (1 - job.probability) : 0;
    bool past_cache = outgrows_caches(job.count);
    bit_lane one_draw = (bit_lane){0} + lane_random_bits(key, 0)[0];
    Range part = range_part(job.count, LINE_FLOATS, work->tasks, task);
    for (int64_t at = part.first; at < part.first + part.count; at += LANES) {
        bit_lane bits = job.entirety ? one_draw : lane_random_bits(key, at);
        lane value = lane_load_first(job.from + at, job.count - at) * scale;
        store_result(job.to + at, lane_select((int_lane)(bits >> 8) >= threshold, value, lane_of(0)),
                     job.count - at, past_cache);
    }
}

void PRIMITIVE(drop)(Device *device, const Drop *job) {
    Work work = {job, task_count(device, job->count, INT32_MAX)};
    pool_run(device->pool, work.tasks, drop_task, &work);
}
