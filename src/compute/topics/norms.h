#pragma once

#include "compute/jobs/normalize.h"

#define NORMS_PRIMITIVES(X)                       \
    X(NormalizeBytes, normalize_bytes, Normalize) \
    X(void, normalize, Normalize)                 \
    X(void, normalize_backward, Normalize)
