/* The mean and the deviation of each feature over listed frames of a sequence. */
#pragma once

#include <stdint.h>

typedef struct {
    int32_t first, count; /* in the list of frames */
    int32_t first_output,
        output_count;       /* frames that all get this window's result; no other window has them */
    float share, log_count; /* 1 / n and ln n, for the n that its sums are divided by */
} FrameWindow;

/* An output frame is log_counts copies of ln n, then the means, then perhaps the deviations. */
typedef struct {
    int sequences, input_frames, output_frames, features;
    int window_count, log_counts;
    bool deviations;
    float variance_floor;
    const FrameWindow *windows;
    const int32_t *frames;
    const float *input;
    float *output; /* frames that no window has are left alone */
    /* Backward, which reads both of the above. */
    const float *output_gradient;
    float *input_gradient;
} FramePooling;

static inline int64_t pooled_features(const FramePooling *job) {
    return job->log_counts + (int64_t)job->features * (1 + job->deviations);
}
