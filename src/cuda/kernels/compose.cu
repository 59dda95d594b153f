/*
 * A batch from resident samples. Each thread follows one pixel back through the augmentation. The arithmetic
 * keeps the host's order and is compiled without fused multiply-adds, so both make the same bytes.
 */
#include "cuda/kernels/kernel.h"

#include "compute/pixel_formulas.h"

/* A thread takes `span` channels: all of an RGB pixel, whose colours depend on each other, or else one. */
enum { RGB = 3 };
#define EACH_CHANNEL(channel) \
    UNROLL                    \
    for (int channel = 0; channel < span; channel++)

typedef struct {
    int x, y, channel;
} Spot;

FORMULA bool is_within(int position, int64_t first, int64_t count) {
    return position >= first && position < first + count;
}

FORMULA bool patch_covers(const Patch *patch, Spot spot) {
    return is_within(spot.x, patch->columns.first, patch->columns.count) &&
           is_within(spot.y, patch->rows.first, patch->rows.count);
}

/* The source pixels that make one scaled pixel, along one axis. */
typedef struct {
    Triangle triangle;
    double centre;
    int start;
    float total;
} Taps;

FORMULA Taps taps_at(int source_size, int64_t scaled_size, int64_t position) {
    Taps taps;
    taps.triangle = triangle_for(source_size, scaled_size);
    taps.centre = triangle_centre(taps.triangle, position);
    taps.start = triangle_start(taps.triangle, taps.centre);
    taps.total = 0;
    for (int tap = 0; tap < taps.triangle.taps; tap++)
        taps.total += triangle_weight(taps.triangle, taps.centre, taps.start + tap);
    return taps;
}

FORMULA float tap_weight(const Taps *taps, int tap) {
    return triangle_weight(taps->triangle, taps->centre, taps->start + tap) / taps->total;
}

FORMULA void blend_column(const uint8_t *top, int stride, const Taps *down, int span, float *sums) {
    for (int tap = 0; tap < down->triangle.taps; tap += 2) {
        bool paired = tap + 1 < down->triangle.taps;
        const uint8_t *upper = top + tap * stride, *lower = upper + (paired ? stride : 0);
        float upper_weight = tap_weight(down, tap), lower_weight = paired ? tap_weight(down, tap + 1) : 0;
        EACH_CHANNEL(channel)
        sums[channel] += upper_weight * (float)upper[channel] + lower_weight * (float)lower[channel];
    }
}

FORMULA void read_placed(const Composition *job, const Ingredient *part, Spot spot, int span, int *bytes) {
    const Placement *place = &part->look.placement;
    if (!is_within(spot.x, place->left, place->width) || !is_within(spot.y, place->top, place->height)) {
        EACH_CHANNEL(channel)
        bytes[channel] = job->background;
        return;
    }
    Taps across = taps_at(part->width, place->width, spot.x - place->left);
    Taps down = taps_at(part->height, place->height, spot.y - place->top);
    int stride = part->width * job->channels;
    const uint8_t *top = (const uint8_t *)job->samples + part->offset + down.start * stride + spot.channel;
    float sums[RGB] = {0, 0, 0};
    for (int tap = 0; tap < across.triangle.taps; tap++) {
        float column[RGB] = {0, 0, 0}, weight = tap_weight(&across, tap);
        blend_column(top + (across.start + tap) * job->channels, stride, &down, span, column);
        EACH_CHANNEL(channel)
        sums[channel] += weight * column[channel];
    }
    EACH_CHANNEL(channel)
    bytes[channel] = clamp_to_byte(sums[channel]);
}

FORMULA void change_colour(ColourChange change, int span, int *bytes) {
    if (changes_only_exposure(change, span)) {
        EACH_CHANNEL(channel)
        bytes[channel] = clamp_to_byte((float)bytes[channel] * change.exposure);
        return;
    }
    Hsv hsv =
        changed_hsv(bytes[0], bytes[1], bytes[2], hue_steps_of(change), change.saturation, change.exposure);
    EACH_CHANNEL(channel)
    bytes[channel] = channel_byte(hsv.value, hsv.chroma, hue_distance(hsv.hue, channel));
}

/* What the sample has at this spot before it is moved. */
FORMULA void read_unmoved(const Composition *job, const Ingredient *part, Spot spot, int span,
                          float *values) {
    const uint8_t *sample = (const uint8_t *)job->samples + part->offset;
    int at = (spot.y * job->width + spot.x) * job->channels + spot.channel;
    if (!job->has_pictures) {
        EACH_CHANNEL(channel)
        values[channel] = ((const float *)sample)[at + channel];
        return;
    }
    int bytes[RGB] = {0, 0, 0};
    if (job->reframes)
        read_placed(job, part, spot, span, bytes);
    else
        EACH_CHANNEL(channel)
    bytes[channel] = sample[at + channel];
    change_colour(part->look.colour, span, bytes);
    EACH_CHANNEL(channel)
    values[channel] = normalized_byte(bytes[channel], job->scalings[spot.channel + channel]);
}

FORMULA void add_ingredient(const Composition *job, const Ingredient *part, Spot spot, int span,
                            float *values) {
    Spot source = {column_before_move(part->look.move, spot.x, job->width),
                   row_before_move(part->look.move, spot.y, job->height), spot.channel};
    float own[RGB] = {0, 0, 0};
    if (source.x >= 0 && source.y >= 0 && !patch_covers(&part->look.cutout, spot))
        read_unmoved(job, part, source, span, own);
    EACH_CHANNEL(channel)
    values[channel] =
        part->share == 1 ? own[channel] : blended_value(values[channel], own[channel], part->share);
}

FORMULA void compose_rows(const Composition *job, int span) {
    uint32_t spans = span == RGB ? 1 : job->channels;
    EACH_INDEX (index, job->rows * job->height * job->width * spans) {
        uint32_t pixel = index / spans, line = pixel / job->width;
        int x = (int)(pixel % job->width);
        Spot spot = {job->mirrored ? job->width - 1 - x : x, (int)(line % job->height), (int)(index % spans)};
        const Ingredient *parts = job->ingredients + line / job->height * job->ingredients_per_row;
        float values[RGB] = {0, 0, 0};
        for (const Ingredient *part = parts; part < parts + job->ingredients_per_row; part++)
            if (patch_covers(&part->patch, spot))
                add_ingredient(job, part, spot, span, values);
        EACH_CHANNEL(channel)
        job->to[index * span + channel] = values[channel];
    }
}

KERNEL(compose_pixels, Composition, job) {
    compose_rows(job, RGB);
}

KERNEL(compose_values, Composition, job) {
    compose_rows(job, 1);
}

void cuda_compose(Device *device, const Composition *job) {
    int64_t pixels = (int64_t)job->rows * job->height * job->width;
    if (job->channels == RGB)
        LAUNCH(device, compose_pixels, blocks_for(device, pixels), job);
    else
        LAUNCH(device, compose_values, blocks_for(device, pixels * job->channels), job);
}
