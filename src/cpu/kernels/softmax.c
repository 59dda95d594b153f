/* Softmax and cross-entropy. */
#include "compute/jobs/softmax.h"
#include "cpu/kernels/primitive.h"

typedef struct {
    const Softmax *job;
    int tasks;
    bool backward;
} Work;

static float largest(const float *values, int count) {
    lane best = lane_of(values[0]);
    for (int at = 0; at < count; at += LANES)
        best = lane_select(lane_indices() < count - at,
                           lane_max(best, lane_load_first(values + at, count - at)), best);
    float result = best[0];
    for (int index = 1; index < LANES; index++)
        result = MAX(result, best[index]);
    return result;
}

/* Returns the run's loss. It comes from the logits, since a probability may have rounded to zero. */
static float forward_run(const Softmax *job, int64_t start) {
    const float *input = job->input + start;
    float *output = job->output + start;
    float top = largest(input, job->length);
    lane total = {0};
    lane target_total = {0};
    lane target_logits = {0};
    for (int at = 0, left = job->length; left > 0; at += LANES, left -= LANES) {
        lane logit = (lane_load_first(input + at, left) - top) / job->temperature;
        lane power = lane_select(lane_indices() < left, lane_exp(logit), lane_of(0));
        lane_store_first(output + at, power, left);
        total += power;
        if (job->targets) {
            lane target = lane_load_first(job->targets + start + at, left);
            target_total += target;
            target_logits += target * logit;
        }
    }
    float sum = lane_sum(total);
    for (int at = 0, left = job->length; left > 0; at += LANES, left -= LANES)
        lane_store_first(output + at, lane_load_first(output + at, left) / sum, left);
    return job->targets ? lane_sum(target_total) * logf(sum) - lane_sum(target_logits) : 0;
}

/* Either gradient is u - p * sum(u), where u is p times the output's gradient. For the loss, u is -target. */
ALWAYS_INLINE lane weighted_gradient(const Softmax *job, int64_t at, int left) {
    if (job->targets)
        return lane_load_first(job->targets + at, left) * -job->loss_scale;
    return lane_load_first(job->output_gradient + at, left) * lane_load_first(job->output + at, left);
}

static void backward_run(const Softmax *job, int64_t start) {
    lane total = {0};
    for (int at = 0; at < job->length; at += LANES)
        total += weighted_gradient(job, start + at, job->length - at);
    float sum = lane_sum(total);
    for (int at = 0, left = job->length; left > 0; at += LANES, left -= LANES) {
        lane gradient =
            weighted_gradient(job, start + at, left) - lane_load_first(job->output + start + at, left) * sum;
        lane_store_first(job->input_gradient + start + at, gradient / job->temperature, left);
    }
}

static void run_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Softmax *job = work->job;
    Range samples = range_part(job->batch, 1, work->tasks, task);
    for (int64_t sample = samples.first; sample < samples.first + samples.count; sample++) {
        float loss = 0;
        for (int64_t run = sample * job->groups; run < (sample + 1) * job->groups; run++)
            if (work->backward)
                backward_run(job, run * job->length);
            else
                loss += forward_run(job, run * job->length);
        if (job->targets && !work->backward)
            job->losses[sample] = loss;
    }
}

static void run(Device *device, const Softmax *job, bool backward) {
    int64_t floats = (int64_t)job->batch * job->groups * round_up(job->length, LANES);
    Work work = {job, task_count(device, 8 * floats, job->batch), backward};
    pool_run(device->pool, work.tasks, run_task, &work);
}

void PRIMITIVE(softmax)(Device *device, const Softmax *job) {
    run(device, job, false);
}

void PRIMITIVE(softmax_backward)(Device *device, const Softmax *job) {
    run(device, job, true);
}
