/*
 * Results that take several passes, in a tensor that no cache could hold, are made on a stage in L1. From
 * there they go straight to memory, which saves reading its old contents.
 */
#pragma once

#include "cpu/kernels/region.h"

enum { STAGE_FLOATS = 8192 };

ALWAYS_INLINE void store_result(float *to, lane value, int64_t width, bool past_cache) {
    if (past_cache && width >= LANES)
        lane_store_past_cache(to, value);
    else
        lane_store_first(to, value, width);
}

/* Only whole cache lines can go past the cache. */
static inline void leave_stage(const float *stage, float *to, int64_t count) {
    int64_t first = MIN(count, (int64_t)(-(uintptr_t)to / sizeof(float) % LINE_FLOATS));
    int64_t end = count - (count - first) % LINE_FLOATS;
    for (int64_t at = 0; at < first; at += LANES)
        lane_store_first(to + at, lane_load_first(stage + at, first - at), first - at);
    for (int64_t at = first; at < end; at += LANES)
        lane_store_past_cache(to + at, lane_load(stage + at));
    for (int64_t at = end; at < count; at += LANES)
        lane_store_first(to + at, lane_load_first(stage + at, count - at), count - at);
}
