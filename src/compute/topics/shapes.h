#pragma once

#include "compute/jobs/boxes.h"
#include "compute/jobs/copy.h"
#include "compute/jobs/gather.h"
#include "compute/jobs/resize.h"

#define SHAPES_PRIMITIVES(X)              \
    X(void, copy, Copy)                   \
    X(void, gather, Gather)               \
    X(void, scatter, Gather)              \
    X(size_t, resize_bytes, Resize)       \
    X(void, resize, Resize)               \
    X(void, roi_align, RoiAlign)          \
    X(void, roi_align_backward, RoiAlign) \
    X(void, suppress, Suppression)
