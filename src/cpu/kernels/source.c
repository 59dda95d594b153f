/* Reading through a Source. */
#include "cpu/kernels/region.h"

#include "compute/formulas.h"

typedef enum { READ_PLAIN, READ_AFFINE, READ_TWO } Reading;

ALWAYS_INLINE void read_strip(const Source *source, Patch patch, int64_t first_channel, int64_t skip,
                              int64_t width, Reading reading, Activation activation) {
    lane scale = channel_values(source->scale, first_channel + skip, width, 1);
    lane shift = channel_values(source->shift, first_channel + skip, width, 0);
    lane second_scale = channel_values(source->second_scale, first_channel + skip, width, 1);
    /* A pool's gradient has been spread into the buffer already. */
    bool spread = source->pool;
    const float *data = spread ? patch.buffer + skip : source->data + patch.offset + skip;
    const float *second = reading == READ_TWO ? source->second + patch.offset + skip : NULL;
    ptrdiff_t step = spread ? patch.buffer_step : patch.step;
    ptrdiff_t line_step = spread ? patch.buffer_line_step : patch.line_step;
    ptrdiff_t ahead = AHEAD(patch);
    for (int line = 0; line < patch.lines; line++) {
        float *to = patch.buffer + skip + line * patch.buffer_line_step;
        for (int pixel = 0; pixel < patch.count; pixel++) {
            __builtin_prefetch(data + line * line_step + pixel * step + ahead, 0, HINT);
            if (reading == READ_TWO)
                __builtin_prefetch(second + line * patch.line_step + pixel * patch.step + ahead, 0, HINT);
            lane value = lane_load_first(data + line * line_step + pixel * step, width);
            if (reading != READ_PLAIN)
                value = value * scale + shift;
            if (reading == READ_TWO)
                value += lane_load_first(second + line * patch.line_step + pixel * patch.step, width) *
                         second_scale;
            lane_store_first(to + pixel * patch.buffer_step, activation_value(activation, value), width);
        }
    }
}

ALWAYS_INLINE void read_patch(const Source *source, Patch patch, Range channels, Reading reading,
                              Activation activation) {
    int lines = channels.count <= LINE_FLOATS ? patch.lines : MAX(1, STRIP_PIXELS / patch.count);
    for (int line = 0; line < patch.lines; line += lines)
        for (int pixel = 0; pixel < patch.count; pixel += STRIP_PIXELS) {
            Patch piece = patch_piece(patch, line, lines, pixel);
            int64_t skip = 0;
            for (; skip + LANES <= channels.count; skip += LANES)
                read_strip(source, piece, channels.first, skip, LANES, reading, activation);
            if (skip < channels.count)
                read_strip(source, piece, channels.first, skip, channels.count % LANES, reading, activation);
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
    if (source->second && activation == ACTIVATION_LINEAR)
        read_patch(source, patch, channels, READ_TWO, ACTIVATION_LINEAR);
    else if (source->second)
        read_patch(source, patch, channels, READ_TWO, activation);
    else if (source_is_plain(source))
        read_patch(source, patch, channels, READ_PLAIN, ACTIVATION_LINEAR);
    else if (activation == ACTIVATION_LINEAR)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_LINEAR);
    else if (activation == ACTIVATION_RELU)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_RELU);
    else if (activation == ACTIVATION_LEAKY)
        read_patch(source, patch, channels, READ_AFFINE, ACTIVATION_LEAKY);
    else
        read_patch(source, patch, channels, READ_AFFINE, activation);
}
