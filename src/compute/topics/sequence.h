#pragma once

#include "compute/jobs/attention.h"

#define SEQUENCE_PRIMITIVES(X) \
    X(size_t, attention_bytes, AttentionShape) X(void, attend, Attention) X(void, attend_backward, Attention)
