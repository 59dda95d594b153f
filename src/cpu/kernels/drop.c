/* Dropout. Whether a value is kept is a hash of the key and its index, so no mask is stored. */
#include "compute/jobs/drop.h"
#include "cpu/kernels/stage.h"

typedef struct {
    const Drop *job;
    int tasks;
} Work;

ALWAYS_INLINE bit_lane scramble(bit_lane bits) {
    bits = (bits ^ (bits >> 16)) * 0x7feb352dU;
    bits = (bits ^ (bits >> 15)) * 0x846ca68bU;
    return bits ^ (bits >> 16);
}

static void drop_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Drop job = *work->job;
    int threshold = (int)(job.probability * 0x1p24F);
    float scale = job.probability < 1 ? 1 / (1 - job.probability) : 0;
    bool past_cache = goes_past_cache(job.to, job.count);
    Range part = range_part(job.count, LINE_FLOATS, work->tasks, task);
    for (int64_t at = part.first; at < part.first + part.count; at += LANES) {
        bit_lane index = job.entirety ? (bit_lane){0} : (bit_lane)lane_indices() + (uint32_t)at;
        bit_lane bits = scramble(scramble(index + (uint32_t)job.key) ^ (uint32_t)(job.key >> 32));
        lane value = lane_load_first(job.from + at, job.count - at) * scale;
        store_result(job.to + at, lane_select((int_lane)(bits >> 8) >= threshold, value, lane_of(0)),
                     job.count - at, past_cache);
    }
}

void PRIMITIVE(drop)(Device *device, const Drop *job) {
    Work work = {job, task_count(device, job->count, INT32_MAX)};
    pool_run(device->pool, work.tasks, drop_task, &work);
}
