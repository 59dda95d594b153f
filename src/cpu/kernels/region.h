/* Moves a piece of a tensor between a Source or Sink and a small buffer. All fusion on the CPU is here. */
#pragma once

#include "compute/stream.h"

#include "cpu/kernels/primitive.h"

/* The positions first, first + step, ... on an axis of `size`. Some may lie outside it. */
typedef struct {
    int size, first, step, count;
} Span;

typedef struct {
    int image;
    Span y, x;
    Range channels;
    float *buffer;
    ptrdiff_t step, line_step; /* between the buffer's pixels, and between its lines */
    ptrdiff_t ahead; /* floats from here to what will be needed next, which is fetched meanwhile; 0 for the
                        next rows */
} Region;

/* Consecutive rows, whatever images they belong to. */
static inline Region flat_region(Range rows, Range channels, float *buffer, ptrdiff_t step) {
    return (Region){
        0, {1, 0, 1, 1}, {INT32_MAX, (int)rows.first, 1, (int)rows.count}, channels, buffer, step, 0, 0};
}

/* Which of a span's positions lie inside its axis. */
static inline Range span_inside(Span span) {
    int64_t first = span.first >= 0 ? 0 : span.step == 1 ? -span.first : divide_up(-span.first, span.step);
    int64_t room = MAX((int64_t)span.size - span.first, 0);
    int64_t end = room > (int64_t)(span.count - 1) * span.step ? span.count : divide_up(room, span.step);
    return (Range){MIN(first, span.count), MAX(end - first, 0)};
}

static inline int64_t region_row(const Region *region) {
    return ((int64_t)region->image * region->y.size + region->y.first) * region->x.size + region->x.first;
}

/* The part of a region that lies inside the tensor, with its steps in floats. */
typedef struct {
    int lines, count;
    ptrdiff_t offset, step, line_step, ahead; /* in the tensor */
    float *buffer;
    ptrdiff_t buffer_step, buffer_line_step;
} Patch;

static inline Patch region_patch(const Region *region, int tensor_channels, Range y, Range x) {
    int64_t line = (int64_t)region->image * region->y.size + region->y.first + y.first * region->y.step;
    int64_t row = line * region->x.size + region->x.first + x.first * region->x.step;
    return (Patch){
        .lines = (int)y.count,
        .ahead = region->ahead,
        .count = (int)x.count,
        .offset = row * tensor_channels + region->channels.first,
        .step = (ptrdiff_t)region->x.step * tensor_channels,
        .line_step = (ptrdiff_t)region->y.step * region->x.size * tensor_channels,
        .buffer = region->buffer + y.first * region->line_step + x.first * region->step,
        .buffer_step = region->step,
        .buffer_line_step = region->line_step,
    };
}

/*
 * A patch is walked in strips one cache line of channels wide, so that per-channel values stay in registers;
 * and in pieces of STRIP_PIXELS, so that memory is still visited roughly in order.
 */
enum { STRIP_PIXELS = 16 };

/* `vectors` is LINE_VECTORS, or 1 with a `width` that may be less than a vector. */
typedef struct {
    int64_t skip, width;
    int vectors;
} Strip;

#define EACH_VECTOR(strip) \
    UNROLL                 \
    for (int vector = 0; vector < (strip).vectors; vector++)

/* How far ahead of a strip to fetch the tensor. */
static inline ptrdiff_t patch_ahead(Patch patch) {
    return patch.ahead ? patch.ahead : MAX(patch.step * STRIP_PIXELS, 2048);
}

ALWAYS_INLINE void fetch_to_l2(const float *values) {
    __builtin_prefetch(values, 0, 2);
}

/* Takes the line from other cores' caches too, which a store would have to wait for. */
ALWAYS_INLINE void fetch_to_write(const float *values) {
    __builtin_prefetch(values, 1);
}

static inline int piece_lines(Patch patch, Range channels) {
    return channels.count <= LINE_FLOATS ? patch.lines : MAX(1, STRIP_PIXELS / patch.count);
}

static inline Patch patch_piece(Patch patch, int line, int lines, int pixel) {
    patch.offset += line * patch.line_step + pixel * patch.step;
    patch.buffer += line * patch.buffer_line_step + pixel * patch.buffer_step;
    patch.lines = MIN(lines, patch.lines - line);
    patch.count = MIN(STRIP_PIXELS, patch.count - pixel);
    return patch;
}

ALWAYS_INLINE lane channel_values(const float *values, int64_t channel, int64_t width, float absent) {
    return values ? lane_load_first(values + channel, width) : lane_of(absent);
}

/* A tensor that no cache could hold is written straight to memory, which saves reading its old contents. */
static inline bool sink_goes_past_cache(const Sink *sink) {
    return outgrows_caches(sink->rows * sink->channels) && sink->channels % LINE_FLOATS == 0 &&
           sink->addend != sink->data;
}

/* Fills the buffer, with zeros for what lies outside the tensor. */
void region_read(const Source *source, const Region *region) PER_ISA(region_read);

/* Writes what lies inside the tensor. No two tasks may use the same slot for the same channels. */
void region_write(const Sink *sink, const Region *region, int slot) PER_ISA(region_write);

/* Reads a run of one line of a pool's input gradient. Without choices, every tap gets the whole value. */
void spread_line(const Window *window, const float *pooled, const Choice *choices, int channels,
                 const Region *line) PER_ISA(spread_line);

/* A buffer's step for this many floats: an odd number of cache lines, which spreads rows over all sets. */
static inline ptrdiff_t padded_step(int64_t floats) {
    return (divide_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

ALWAYS_INLINE void zero_pixels(float *buffer, int64_t count, ptrdiff_t step, int64_t channels) {
    for (int64_t pixel = 0; pixel < count; pixel++)
        for (int64_t channel = 0; channel < channels; channel += LANES)
            lane_store_first(buffer + pixel * step + channel, lane_of(0), channels - channel);
}
