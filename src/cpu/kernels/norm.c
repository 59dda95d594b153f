/* Batch norm's arithmetic per channel, from the sums that a Sink gathered. */
#include "compute/jobs/norm.h"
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

static void run_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Norm *job = work->job;
    int64_t row = sums_row(job->channels);
    Range channels = range_part(job->channels, BLOCK, work->tasks, task);
    for (int64_t first = channels.first; first < channels.first + channels.count; first += BLOCK) {
        int count = (int)MIN(BLOCK, job->channels - first);
        Totals totals = {{0}, {0}};
        for (int slot = 0; slot < work->slots; slot++)
            for (int index = 0; index < count; index++) {
                totals.first[index] += job->sums[2 * row * slot + first + index];
                totals.second[index] += job->sums[2 * row * slot + row + first + index];
            }
        work->block(job, (int)first, count, &totals);
    }
}

static void run(Device *device, const Norm *job, Block *block) {
    Work work = {job, block, job->sums ? device->sum_slots : 0, 0};
    work.tasks = task_count(device, (int64_t)4 * work.slots * job->channels, divide_up(job->channels, BLOCK));
    pool_run(device->pool, work.tasks, run_task, &work);
}

static void forward_block(const Norm *job, int first, int count, const Totals *totals) {
    /* As in Adam, dividing by the weight gathered so far takes the starting values out of the average. */
    double rate = job->rate / (1 - pow(1 - (double)job->rate, *job->batches + 1));
    double rows = (double)job->rows;
    for (int index = 0, channel = first; index < count; index++, channel++) {
        double mean = job->running_mean[channel];
        double variance = job->running_variance[channel];
        if (job->sums) {
            double drift = totals->first[index] / rows; /* the sums are centred on the running mean */
            double spread = totals->second[index] / rows - drift * drift;
            job->running_mean[channel] = (float)(mean + rate * drift);
            spread = spread < 0 ? 0 : spread;
            job->running_variance[channel] =
                (float)(variance + rate * (spread * rows / MAX(rows - 1, 1) - variance));
            mean += drift;
            variance = spread;
        }
        double inverse_deviation = 1 / sqrt(variance + job->epsilon);
        double scale = job->weight[channel] * inverse_deviation;
        job->mean[channel] = (float)mean;
        job->inverse_deviation[channel] = (float)inverse_deviation;
        job->scale[channel] = (float)scale;
        job->shift[channel] = (float)(job->bias[channel] - mean * scale);
    }
}

void PRIMITIVE(norm)(Device *device, const Norm *job) {
    run(device, job, forward_block);
    if (job->sums)
        *job->batches += 1;
}

static void put_gradient(float *gradients, int channel, double value, bool accumulate) {
    if (gradients)
        gradients[channel] = (float)value + (accumulate ? gradients[channel] : 0);
}

static void backward_block(const Norm *job, int first, int count, const Totals *totals) {
    for (int index = 0, channel = first; index < count; index++, channel++) {
        put_gradient(job->bias_gradient, channel, totals->first[index], job->accumulate);
        if (!job->mean)
            continue;
        double inverse_deviation = job->inverse_deviation[channel];
        double weight_gradient = totals->second[index] * inverse_deviation;
        put_gradient(job->weight_gradient, channel, weight_gradient, job->accumulate);
        double per_row = job->scale[channel] / (double)job->rows;
        double z_scale = -per_row * weight_gradient * inverse_deviation;
        job->z_scale[channel] = (float)z_scale;
        job->z_shift[channel] = (float)(-per_row * totals->first[index] - z_scale * job->mean[channel]);
    }
}

void PRIMITIVE(norm_backward)(Device *device, const Norm *job) {
    run(device, job, backward_block);
}
