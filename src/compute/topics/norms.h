#pragma once

#include "compute/jobs/frame_pooling.h"
#include "compute/jobs/normalize.h"
#include "compute/jobs/response.h"

#define NORMS_PRIMITIVES(X)                       \
    X(NormalizeBytes, normalize_bytes, Normalize) \
    X(void, normalize, Normalize)                 \
    X(void, normalize_backward, Normalize)        \
    X(size_t, response_bytes, Response)           \
    X(void, response, Response)                   \
    X(void, pool_frames, FramePooling)
