/* Carries out the augmentation's choices on the host. */
#include "data/augment.h"

#include "compute/pixel_formulas.h"

#include <string.h>

/* How far a side's turned outline reaches past it at each end, with a pixel to interpolate from. */
static int turning_margin(int side, int other_side, float degrees) {
    double radians = degrees * M_PI / 180;
    double outline = side * fabs(cos(radians)) + other_side * fabs(sin(radians));
    return (int)ceil(MAX(outline - side, 0) / 2) + 1;
}

uint8_t augment_background(const Preprocessing *preprocessing) {
    return preprocessing->resize == RESIZE_LETTERBOX ? LETTERBOX_GREY : 0;
}

bool augment_frame(const Augmentation *augmentation, const Preprocessing *preprocessing, const Image *whole,
                   const Look *look, const Image *canvas, Error *error) {
    Placement placement = look->placement;
    uint8_t background = augment_background(preprocessing);
    if (augmentation->angle == 0) {
        image_place(whole, placement, background, canvas);
        return true;
    }
    float degrees = look->degrees;
    int across = turning_margin(canvas->width, canvas->height, degrees);
    int down = turning_margin(canvas->height, canvas->width, degrees);
    Image larger;
    if (!image_create(&larger, canvas->width + 2 * across, canvas->height + 2 * down, canvas->channels,
                      error))
        return false;
    placement.left += across;
    placement.top += down;
    image_place(whole, placement, background, &larger);
    image_rotate(&larger, degrees, canvas);
    image_free(&larger);
    return true;
}

/* Copies `count` pixels, stepping forwards or backwards through the source. */
static inline void copy_pixels(const float *restrict from, bool backwards, int count, int channels,
                               float *restrict to) {
    if (!backwards)
        memcpy(to, from, (size_t)count * channels * sizeof *to);
    else
        for (ptrdiff_t x = 0; x < count; x++)
            memcpy(to + x * channels, from - x * channels, channels * sizeof *to);
}

static inline void move_row(const float *from, Move move, int width, int channels, float *to) {
    int first = MAX(move.across, 0), end = width + MIN(move.across, 0);
    for (int x = 0, count = 0; x < width; x += count) {
        count = x == first ? end - first : 1;
        int source = column_before_move(move, x, width);
        float *out = to + (ptrdiff_t)x * channels;
        if (source < 0)
            memset(out, 0, channels * sizeof *to);
        else
            copy_pixels(from + (ptrdiff_t)source * channels, move.flip, count, channels, out);
    }
}

void augment_move(Move move, Shape shape, const float *from, float *to) {
    int width = shape_width(shape), height = shape_height(shape), channels = shape_channels(shape);
    ptrdiff_t row = (ptrdiff_t)width * channels;
    for (int y = 0; y < height; y++, to += row) {
        int source = row_before_move(move, y, height);
        if (source < 0)
            memset(to, 0, (size_t)row * sizeof *to);
        else if (channels == 1) /* constants make each pixel's copy an instruction or two */
            move_row(from + source * row, move, width, 1, to);
        else if (channels == 3)
            move_row(from + source * row, move, width, 3, to);
        else
            move_row(from + source * row, move, width, channels, to);
    }
}

void augment_cutout(Patch patch, Shape shape, float *values) {
    int width = shape_width(shape), channels = shape_channels(shape);
    for (int64_t y = patch.rows.first; y < range_end(patch.rows); y++)
        memset(values + (y * width + patch.columns.first) * channels, 0,
               (size_t)(patch.columns.count * channels) * sizeof *values);
}

void augment_blend(float share, Shape shape, const float *other, float *values) {
    int64_t count = shape_count(shape);
    for (int64_t i = 0; i < count; i++)
        values[i] = blended_value(values[i], other[i], share);
}

void augment_paste(Patch patch, Shape shape, const float *other, float *values) {
    int width = shape_width(shape), channels = shape_channels(shape);
    for (int64_t y = patch.rows.first; y < range_end(patch.rows); y++) {
        int64_t start = (y * width + patch.columns.first) * channels;
        memcpy(values + start, other + start, (size_t)(patch.columns.count * channels) * sizeof *values);
    }
}
