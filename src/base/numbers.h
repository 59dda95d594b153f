/* Small arithmetic that every module needs. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

static inline int64_t divide_up(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

static inline int64_t round_up(int64_t count, int64_t step) {
    return divide_up(count, step) * step;
}

/* It has no early exit, so that it vectorises. */
static inline bool all_finite(const float *values, int64_t count) {
    int strays = 0;
    for (int64_t i = 0; i < count; i++)
        strays |= !(fabsf(values[i]) <= FLT_MAX);
    return !strays;
}

typedef struct {
    int64_t first, count;
} Range;

static inline int64_t range_end(Range range) {
    return range.first + range.count;
}

/* Up to `size` items from `first`, stopping at `end`. */
static inline Range range_block(int64_t first, int64_t size, int64_t end) {
    return (Range){first, MIN(size, end - first)};
}

/* One of `parts` nearly equal pieces of `total` items. Pieces start at multiples of `grain`. */
static inline Range range_part(int64_t total, int64_t grain, int64_t parts, int64_t part) {
    int64_t grains = divide_up(total, grain);
    int64_t first = grains * part / parts * grain;
    int64_t end = grains * (part + 1) / parts * grain;
    return (Range){first, MIN(end, total) - first};
}
