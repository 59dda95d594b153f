/* Moving values. */
#pragma once

#include "compute/stream.h"

/* Writes the sum of some Sources to a Sink: a copy, a residual sum, or one part of a concatenation. */
typedef struct {
    const Source *sources;
    int source_count;
    Sink sink;
    int64_t rows;
    int channels, source_channel, sink_channel; /* how many, and the first on each side */
} Transfer;

typedef struct {
    void *memory;
    size_t bytes;
} Clear;
