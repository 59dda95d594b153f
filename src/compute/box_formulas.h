/* The arithmetic of ROI align and of suppression. A back end includes this after it has defined `lane`. */
#pragma once

#include "base/numbers.h"
#include "compute/jobs/boxes.h"

/* One bin's samples along one axis, without those that miss the map. */
typedef struct {
    double first, spacing;
    int count, size;
} Samples;

/* The two cells that a sample lies between, and the second's share. */
typedef struct {
    int low, high;
    float share;
} Between;

FORMULA double bin_width(float length, int size, int bins) {
    return length * (float)size / (float)bins;
}

/* Boxes are data, so they may be huge or not numbers at all. */
FORMULA Samples samples_of(float start, float length, int size, int bins, int bin) {
    double width = bin_width(length, size, bins), count = ceil(width), spacing = width / count;
    double first = (double)start * size + bin * width + spacing / 2 - 0.5;
    double skipped = fmax(ceil((-1 - first) / spacing), 0.0),
           end = fmin(ceil((size - first) / spacing), count);
    Samples samples = {first + skipped * spacing, spacing, 0, size};
    if (count >= 1 && isfinite(first) && skipped < end)
        samples.count = (int)MIN(end - skipped, 2.0 * size + 2);
    return samples;
}

FORMULA Between sample_at(Samples samples, int index) {
    double position = CLAMP(samples.first + index * samples.spacing, 0, samples.size - 1);
    int low = (int)position;
    Between cells = {low, MIN(low + 1, samples.size - 1), (float)(position - low)};
    return cells;
}

FORMULA int map_of(const RoiAlign *job, int output) {
    return output / job->group % job->maps;
}

FORMULA const float *box_of(const RoiAlign *job, int output) {
    return job->boxes + (ptrdiff_t)(output % job->box_count) * BOX_FIELDS;
}

/* Keys rise as scores fall. Among equal scores the earlier row comes first. */
FORMULA uint64_t ranking_key(uint32_t score_bits, uint32_t row) {
    return (uint64_t)(score_bits >> 31 ? score_bits : score_bits ^ INT32_MAX) << 32 | row;
}

typedef struct {
    lane left, top, right, bottom;
} Corners;

FORMULA lane area_of(Corners box) {
    return (box.right - box.left) * (box.bottom - box.top);
}

FORMULA lane intersection_over_union(Corners one, Corners other) {
    lane across = lane_min(one.right, other.right) - lane_max(one.left, other.left);
    lane down = lane_min(one.bottom, other.bottom) - lane_max(one.top, other.top);
    lane shared = lane_max(lane_of(0), across) * lane_max(lane_of(0), down);
    return shared / (area_of(one) + area_of(other) - shared);
}
