/* Statistics over windows of frames. A thread has one feature of a sequence. */
#include "cuda/kernels/lanes.h"

#include "compute/frame_formulas.h"

/* Where the feature's mean is, in the window's first output. */
FORMULA int64_t mean_at(const FramePooling *job, uint32_t sequence, FrameWindow window, uint32_t feature) {
    return ((int64_t)sequence * job->output_frames + window.first_output) * pooled_features(job) +
           job->log_counts + feature;
}

FORMULA void pool_window(const FramePooling *job, uint32_t sequence, FrameWindow window, uint32_t feature) {
    const float *from = job->input + sequence * job->input_frames * job->features + feature;
    float sum = 0, squares = 0;
    for (int item = window.first; item < window.first + window.count; item++) {
        float x = from[job->frames[item] * job->features];
        sum += x;
        squares += x * x;
    }
    float mean = sum * window.share, deviation = window_deviation(job, mean, squares * window.share);
    float *to = job->output + mean_at(job, sequence, window, 0);
    for (int output = 0; output < window.output_count; output++, to += pooled_features(job)) {
        to[feature] = mean;
        if (job->deviations)
            to[job->features + feature] = deviation;
        for (int copy = (int)feature; copy < job->log_counts; copy += job->features)
            to[copy - job->log_counts] = window.log_count;
    }
}

KERNEL(pool_windows, FramePooling, job) {
    EACH_INDEX (index, job->sequences * job->window_count * job->features) {
        uint32_t site = index / job->features;
        pool_window(job, site / job->window_count, job->windows[site % job->window_count],
                    index % job->features);
    }
}

/* ---- Backward. Windows may overlap, so a thread has a stretch of frames to itself, and visits every window
 * ---- */

typedef struct {
    FramePooling job;
    int stretch, stretches;
} FrameStretches;

/* Each frame of a window gets shift + slope * x. */
typedef struct {
    float shift, slope;
} FrameGradient;

FORMULA float gradient_of_copies(const FramePooling *job, FrameWindow window, int64_t at) {
    float sum = 0;
    for (int output = 0; output < window.output_count; output++)
        sum += job->output_gradient[at + output * pooled_features(job)];
    return sum * window.share;
}

FORMULA FrameGradient frame_gradient(const FramePooling *job, FrameWindow window, int64_t mean) {
    FrameGradient gradient = {gradient_of_copies(job, window, mean), 0};
    if (job->deviations) {
        int64_t deviation = mean + job->features;
        gradient.slope =
            deviation_slope(job, job->output[deviation], gradient_of_copies(job, window, deviation));
        gradient.shift -= gradient.slope * job->output[mean];
    }
    return gradient;
}

FORMULA void add_window(const FramePooling *job, uint32_t sequence, FrameWindow window, uint32_t feature,
                        int first, int end) {
    FrameGradient gradient = {0, 0};
    bool is_known = false;
    for (int item = window.first; item < window.first + window.count; item++) {
        int frame = job->frames[item];
        if (frame < first || frame >= end)
            continue;
        if (!is_known)
            gradient = frame_gradient(job, window, mean_at(job, sequence, window, feature));
        is_known = true;
        uint32_t at = (sequence * job->input_frames + frame) * job->features + feature;
        job->input_gradient[at] += gradient.shift + gradient.slope * job->input[at];
    }
}

KERNEL(unpool_windows, FrameStretches, split) {
    const FramePooling *job = &split->job;
    EACH_INDEX (index, job->sequences * split->stretches * job->features) {
        uint32_t site = index / job->features, feature = index % job->features,
                 sequence = site / split->stretches;
        int first = (int)(site % split->stretches) * split->stretch;
        int end = first + MIN(split->stretch, job->input_frames - first);
        for (int frame = first; frame < end; frame++)
            job->input_gradient[(sequence * job->input_frames + frame) * job->features + feature] = 0;
        for (int window = 0; window < job->window_count; window++)
            add_window(job, sequence, job->windows[window], feature, first, end);
    }
}

void cuda_pool_frames(Device *device, const FramePooling *job) {
    enum { BUSY_THREADS = 2048 };
    int64_t columns = (int64_t)job->sequences * job->features;
    if (!job->input_gradient) {
        LAUNCH(device, pool_windows, blocks_for(device, columns * job->window_count), job);
        return;
    }
    int64_t wanted = divide_up((int64_t)BUSY_THREADS * gpu_of(device)->facts->multiprocessors, columns);
    int stretch = (int)divide_up(job->input_frames, wanted);
    FrameStretches split = {*job, stretch, (int)divide_up(job->input_frames, stretch)};
    LAUNCH(device, unpool_windows, blocks_for(device, columns * split.stretches), &split);
}
