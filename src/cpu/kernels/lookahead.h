/*
 * Kernels work in phases: read a block, compute, write. Memory would sit idle while they compute, so their
 * inner loops fetch, at an even pace, what the next phases will touch.
 */
#pragma once

#include "cpu/kernels/region.h"

enum {
    MAX_FETCHES = 10,
    FASTEST_PACE = 64 * (LANES == 16 ? 2 : 1) /* as much as one turn takes of the weights */
};

typedef struct Lookahead {
    struct {
        uintptr_t next;
        int64_t bytes;
    } fetches[MAX_FETCHES];
    int count, current;
    int64_t pace;           /* bytes for each turn of the inner loop */
    struct Lookahead *then; /* less urgent, or null: it gets the turns that are left over */
} Lookahead;

/* Addresses are integers here, because a fetch may point past its tensor. */
static inline void lookahead_add(Lookahead *ahead, const void *data, Range rows, int64_t row_bytes) {
    uintptr_t first = (uintptr_t)data + (uintptr_t)(rows.first * row_bytes);
    for (int index = 0; index < ahead->count; index++)
        if (ahead->fetches[index].next == first)
            return;
    if (data && rows.count > 0 && ahead->count < MAX_FETCHES) {
        ahead->fetches[ahead->count].next = first;
        ahead->fetches[ahead->count++].bytes = rows.count * row_bytes;
    }
}

static inline void lookahead_add_source(Lookahead *ahead, const Source *source, Range rows) {
    int64_t row_bytes = source->channels * (int64_t)sizeof(float);
    lookahead_add(ahead, source->pool ? nullptr : source->data, rows, row_bytes);
    lookahead_add(ahead, source->second, rows, row_bytes);
}

static inline void lookahead_add_sink(Lookahead *ahead, const Sink *sink, Range rows) {
    int64_t row_bytes = sink->channels * (int64_t)sizeof(float);
    lookahead_add(ahead, sink_goes_past_cache(sink) ? nullptr : sink->data, rows, row_bytes);
    lookahead_add(ahead, sink->addend, rows, row_bytes);
    lookahead_add(ahead, sink->gate.data, rows, row_bytes);
    lookahead_add(ahead, sink->sums.partner, rows, row_bytes);
}

/* Spreads what has been added over a little fewer than this many turns, so that the last of it is in time. */
static inline void lookahead_pace(Lookahead *ahead, int64_t turns) {
    int64_t bytes = 0;
    for (int index = 0; index < ahead->count; index++)
        bytes += ahead->fetches[index].bytes;
    int64_t others = ahead->then ? ahead->then->pace : 0;
    ahead->pace = MIN(divide_up(bytes + bytes / 8, MAX(turns, 1)) + others, FASTEST_PACE);
}

typedef struct {
    uintptr_t next;
    int64_t pace;
} Fetch;

/* The share of the next `turns` turns. When there is nothing left, it stays on a line that is in cache. */
ALWAYS_INLINE Fetch lookahead_take(Lookahead *ahead, int64_t turns) {
    int64_t pace = ahead->pace;
    if (ahead->current == ahead->count && ahead->then)
        ahead = ahead->then;
    if (ahead->current == ahead->count)
        return (Fetch){(uintptr_t)ahead, 0};
    Fetch fetch = {ahead->fetches[ahead->current].next, pace};
    ahead->fetches[ahead->current].next += (uintptr_t)(turns * pace);
    ahead->fetches[ahead->current].bytes -= turns * pace;
    ahead->current += ahead->fetches[ahead->current].bytes <= 0;
    return fetch;
}

ALWAYS_INLINE void fetch_turn(Fetch *fetch) {
    UNROLL
    for (int line = 0; line < FASTEST_PACE / 64; line++)
        __builtin_prefetch((const char *)fetch->next + 64 * line); /* NOLINT(performance-no-int-to-ptr) */
    fetch->next += (uintptr_t)fetch->pace;
}
