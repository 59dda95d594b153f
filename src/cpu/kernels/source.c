/* Reading through a Source. */
#include "cpu/kernels/region.h"

#include "compute/formulas.h"

typedef enum { READ_PLAIN, READ_AFFINE, READ_TWO } Reading;

ALWAYS_INLINE void read_strip(const Source *source, Patch patch, int64_t first_channel, Strip strip,
                              Reading reading, Activation activation) {
    lane scale[LINE_VECTORS];
    lane shift[LINE_VECTORS];
    lane second_scale[LINE_VECTORS];
    EACH_VECTOR (strip) {
        int64_t channel = first_channel + strip.skip + vector * LANES;
        scale[vector] = channel_values(source->scale, channel, strip.width, 1);
        shift[vector] = channel_values(source->shift, channel, strip.width, 0);
        second_scale[vector] = channel_values(source->second_scale, channel, strip.width, 1);
    }
    /* A pool's gradient has been spread into the buffer already. */
    bool spread = source->pool;
    const float *data = (spread ? patch.buffer : source->data + patch.offset) + strip.skip;
    const float *second = reading == READ_TWO ? source->second + patch.offset + strip.skip : data;
    ptrdiff_t step = spread ? patch.buffer_step : patch.step;
    ptrdiff_t line_step = spread ? patch.buffer_line_step : patch.line_step;
    ptrdiff_t ahead = patch_ahead(patch);
    for (int line = 0; line < patch.lines; line++)
        for (int pixel = 0; pixel < patch.count; pixel++) {
            const float *from = data + line * line_step + pixel * step;
            ptrdiff_t at = line * patch.line_step + pixel * patch.step;
            float *to = patch.buffer + strip.skip + line * patch.buffer_line_step + pixel * patch.buffer_step;
            fetch_to_l2(from + ahead);
            if (reading == READ_TWO)
                fetch_to_l2(second + at + ahead);
            EACH_VECTOR (strip) {
                lane value = lane_load_first(from + vector * LANES, strip.width);
                if (reading != READ_PLAIN)
                    value = value * scale[vector] + shift[vector];
                if (reading == READ_TWO)
                    value +=
                        lane_load_first(second + at + vector * LANES, strip.width) * second_scale[vector];
                lane_store_first(to + vector * LANES, activation_value(activation, value), strip.width);
            }
        }
}

ALWAYS_INLINE void read_patch(const Source *source, Patch patch, Range channels, Reading reading,
                              Activation activation) {
    int lines = piece_lines(patch, channels);
    for (int line = 0; line < patch.lines; line += lines)
        for (int pixel = 0; pixel < patch.count; pixel += STRIP_PIXELS) {
            Patch piece = patch_piece(patch, line, lines, pixel);
            int64_t skip = 0;
            for (; skip + LINE_FLOATS <= channels.count; skip += LINE_FLOATS)
                read_strip(source, piece, channels.first, (Strip){skip, LANES, LINE_VECTORS}, reading,
                           activation);
            for (; LINE_VECTORS > 1 && skip + LANES <= channels.count; skip += LANES)
                read_strip(source, piece, channels.first, (Strip){skip, LANES, 1}, reading, activation);
            if (skip < channels.count)
                read_strip(source, piece, channels.first, (Strip){skip, channels.count % LANES, 1}, reading,
                           activation);
        }
}

static void zero_outside(const Region *region, Range y, Range x) {
    for (int line = 0; line < region->y.count; line++) {
        float *buffer = region->buffer + line * region->line_step;
        Range inside = line >= y.first && line < y.first + y.count ? x : (Range){0, 0};
        int64_t end = inside.first + inside.count;
        zero_pixels(buffer, inside.first, region->step, region->channels.count);
        zero_pixels(buffer + end * region->step, region->x.count - end, region->step, region->channels.count);
    }
}

/* The region's rows may be grouped into images in another way than the pool's, as a flat region's are. */
static void spread_patch(const Source *source, Patch patch, Range channels) {
    const Window *window = source->pool;
    int width = window->x.inputs;
    for (int line = 0; line < patch.lines; line++) {
        int64_t row = (patch.offset + line * patch.line_step) / source->channels;
        for (int done = 0; done < patch.count;) {
            int64_t at = row + done * (patch.step / source->channels);
            int64_t tensor_line = at / width;
            int x = (int)(at % width);
            Region run = {
                .image = (int)(tensor_line / window->y.inputs),
                .y = {window->y.inputs, (int)(tensor_line % window->y.inputs), 1, 1},
                .x = {width, x, 1, patch.step == source->channels ? MIN(width - x, patch.count - done) : 1},
                .channels = channels,
                .buffer = patch.buffer + line * patch.buffer_line_step + done * patch.buffer_step,
                .step = patch.buffer_step,
            };
            spread_line(window, source->data, source->choices, source->channels, &run);
            done += run.x.count;
        }
    }
}

void region_read(const Source *source, const Region *region) {
    Range y = source->data ? span_inside(region->y) : (Range){0, 0};
    Range x = span_inside(region->x);
    if (y.count < region->y.count || x.count < region->x.count)
        zero_outside(region, y, x);
    if (y.count == 0 || x.count == 0)
        return;
    Patch patch = region_patch(region, source->channels, y, x);
    Range channels = region->channels;
    if (source->pool)
        spread_patch(source, patch, channels);

    /* The usual cases get loops of their own. */
    Activation activation = source->activation;
    if (source->second)
        read_patch(source, patch, channels, READ_TWO, ACTIVATION_LINEAR);
    else if (source_is_plain(source))
        read_patch(source, patch, channels, READ_PLAIN, ACTIVATION_LINEAR);
    else if (activation == ACTIVATION_LINEAR)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_LINEAR);
    else if (activation == ACTIVATION_RELU)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_RELU);
    else if (activation == ACTIVATION_RELU6)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_RELU6);
    else if (activation == ACTIVATION_LEAKY)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_LEAKY);
    else
        read_patch(source, patch, channels, READ_AFFINE, activation);
}
