/* Local response norm. A thread has one value, and finds its neighbours in the cache. */
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/lanes.h"

#include "compute/response_formulas.h"

typedef struct {
    Response job;
    Divisor channels;
} Responding;

FORMULA float sum_around(const Responding *responding, const float *values, uint32_t index, int before,
                         int after, bool squares) {
    uint32_t row = index;
    int channel = (int)split_off(&row, responding->channels);
    const float *own = values + index;
    float sum = 0;
    for (int at = -MIN(before, channel), last = MIN(after, responding->job.channels - 1 - channel);
         at <= last; at++)
        sum += squares ? own[at] * own[at] : own[at];
    return sum;
}

/* A value's gradient has a part through its own output, and a share of each sum that it is in. */
KERNEL(divide_values, Responding, responding) {
    const Response *job = &responding->job;
    EACH_INDEX (index, job->rows * job->channels) {
        float base = job->kappa +
                     job->alpha * sum_around(responding, job->input, index, job->before, job->after, true);
        float x = job->input[index], factor = inverse_power(base, job->beta);
        float result = factor * (job->output_gradient ? job->output_gradient[index] : x);
        job->result[index] = result;
        if (job->output_gradient)
            ((float *)job->workspace)[index] = result * x / base;
    }
}

KERNEL(add_shares, Responding, responding) {
    const Response *job = &responding->job;
    EACH_INDEX (index, job->rows * job->channels) {
        float shares =
            sum_around(responding, (const float *)job->workspace, index, job->after, job->before, false);
        job->result[index] -= 2 * job->alpha * job->beta * job->input[index] * shares;
    }
}

size_t cuda_response_bytes(Device *, const Response *job) {
    return (size_t)(job->rows * job->channels) * sizeof(float);
}

void cuda_response(Device *device, const Response *job) {
    Responding responding = {*job, divisor_of(job->channels)};
    int blocks = blocks_for(device, job->rows * job->channels);
    LAUNCH(device, divide_values, blocks, &responding);
    if (job->output_gradient)
        LAUNCH(device, add_shares, blocks, &responding);
}
