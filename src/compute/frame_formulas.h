/* The deviation over a window of frames. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/jobs/frame_pooling.h"

FORMULA lane window_deviation(const FramePooling *job, lane mean, lane mean_square) {
    return lane_sqrt(lane_max(lane_of(job->variance_floor), mean_square - mean * mean));
}

/* A frame's gradient through the deviation is this times its distance from the mean. At the floor there is
 * none. */
FORMULA lane deviation_slope(const FramePooling *job, lane deviation, lane gradient_share) {
    return lane_if_at_most(deviation, lane_sqrt(lane_of(job->variance_floor)), lane_of(0),
                           gradient_share / deviation);
}
