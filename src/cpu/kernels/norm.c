/* Batch norm's arithmetic per channel, from the sums that a Sink gathered. */
#include "compute/norm_rules.h"
#include "cpu/kernels/primitive.h"

enum { BLOCK = 64 };

typedef struct {
    double first[BLOCK], second[BLOCK];
} Totals;

typedef void Block(const Norm *job, int first, int count, const Totals *totals);

typedef struct {
    const Norm *job;
    Block *block;
    int slots, tasks;
} Work;

static void run_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Norm *job = work->job;
    int64_t row = sums_row(job->channels);
    Range channels = range_part(job->channels, BLOCK, work->tasks, task);
    for (int64_t first = channels.first; first < channels.first + channels.count; first += BLOCK) {
        int count = (int)MIN(BLOCK, job->channels - first);
        Totals totals = {{}, {}};
        for (int slot = 0; slot < work->slots; slot++)
            for (int index = 0; index < count; index++) {
                totals.first[index] += job->sums[2 * row * slot + first + index];
                totals.second[index] += job->sums[2 * row * slot + row + first + index];
            }
        work->block(job, (int)first, count, &totals);
    }
}

static void run(Device *device, const Norm *job, Block *block) {
    Work work = {job, block, job->slot_count, 0};
    work.tasks = task_count(device, (int64_t)4 * work.slots * job->channels, divide_up(job->channels, BLOCK));
    pool_run(device->pool, work.tasks, run_task, &work);
}

static void forward_block(const Norm *job, int first, int count, const Totals *totals) {
    double rate = norm_rate(job);
    for (int index = 0; index < count; index++)
        norm_channel(job, first + index, rate, totals->first[index], totals->second[index]);
}

/* A slot is a pair of rows. */
SumsLayout PRIMITIVE(sums_layout)(Device *device, const SumsShape *shape) {
    size_t bytes = (size_t)(sums_row(shape->channels) * 2 * device->sum_slots) * sizeof(double);
    return (SumsLayout){device->sum_slots, bytes, bytes};
}

void PRIMITIVE(norm)(Device *device, const Norm *job) {
    run(device, job, forward_block);
    if (job->sums)
        *job->batches += 1;
}

static void backward_block(const Norm *job, int first, int count, const Totals *totals) {
    for (int index = 0; index < count; index++)
        norm_channel_backward(job, first + index, totals->first[index], totals->second[index]);
}

void PRIMITIVE(norm_backward)(Device *device, const Norm *job) {
    run(device, job, backward_block);
}
