#include "data/augment.h"

#include "base/numbers.h"

#include <string.h>

/* Darknet's draw: between 1 and the limit, or the reciprocal of that. */
static float random_factor(Random *random, float limit) {
    float factor = random_uniform(random, 1, limit);
    return random_below(random, 2) ? factor : 1 / factor;
}

/* Both ends are included, in either order. */
static int64_t random_between(Random *random, int64_t one, int64_t other) {
    return MIN(one, other) + random_below(random, MAX(one, other) - MIN(one, other) + 1);
}

static int64_t whole_pixels(double length) {
    return MAX(llround(length), 1);
}

/* A picture that is to be narrower grows taller instead, so that it covers all that it covered before. */
static Placement distort(Placement placement, double aspect, Size net) {
    int64_t width = whole_pixels((double)placement.width / MIN(aspect, 1));
    int64_t height = whole_pixels((double)placement.height * MAX(aspect, 1));
    return (Placement){(net.width - width) / 2, (net.height - height) / 2, width, height};
}

static Placement draw_placement(const Augmentation *augmentation, const Preprocessing *preprocessing,
                                Size picture, Random *random) {
    Size net = preprocessing_size(preprocessing);
    double aspect = random_factor(random, augmentation->aspect);
    if (augmentation->max_crop == 0)
        return distort(preprocess_placement(preprocessing, picture), aspect, net);
    double width = picture.width / aspect;
    double zoom = (double)random_between(random, augmentation->min_crop, augmentation->max_crop) /
                  MIN(picture.height, width);
    Placement placement = {0, 0, whole_pixels(width * zoom), whole_pixels(picture.height * zoom)};
    placement.left = random_between(random, 0, net.width - placement.width);
    placement.top = random_between(random, 0, net.height - placement.height);
    return placement;
}

/* How far a side's turned outline reaches past it at each end, with a pixel to interpolate from. */
static int turning_margin(int side, int other_side, float degrees) {
    double radians = degrees * M_PI / 180;
    double outline = side * fabs(cos(radians)) + other_side * fabs(sin(radians));
    return (int)ceil(MAX(outline - side, 0) / 2) + 1;
}

bool augment_frame(const Augmentation *augmentation, const Preprocessing *preprocessing, const Image *whole,
                   Random *random, const Image *canvas, Error *error) {
    Placement placement = draw_placement(augmentation, preprocessing, whole->original, random);
    uint8_t background = preprocessing->resize == RESIZE_LETTERBOX ? LETTERBOX_GREY : 0;
    if (augmentation->angle == 0) {
        image_place(whole, placement, background, canvas);
        return true;
    }
    float degrees = random_uniform(random, -augmentation->angle, augmentation->angle);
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

void augment_colour(const Augmentation *augmentation, Random *random, const Image *picture) {
    ColourChange change;
    change.hue = random_uniform(random, -augmentation->hue, augmentation->hue);
    change.saturation = random_factor(random, augmentation->saturation);
    change.exposure = random_factor(random, augmentation->exposure);
    image_change_colour(picture, change);
}

/* Where a position outside 0 to size - 1 takes its value from, or -1 for zeros. The edge is not repeated. */
static int fold(int position, int size, bool reflect) {
    if (position >= 0 && position < size)
        return position;
    return !reflect ? -1 : position < 0 ? -position : 2 * (size - 1) - position;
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

typedef struct {
    int across, down;
    bool flip, reflect;
} Move;

static inline void move_row(const float *from, Move move, int width, int channels, float *to) {
    int first = MAX(move.across, 0), end = width + MIN(move.across, 0);
    for (int x = 0, count = 0; x < width; x += count) {
        count = x == first ? end - first : 1;
        int source = fold(x - move.across, width, move.reflect);
        float *out = to + (ptrdiff_t)x * channels;
        if (source < 0)
            memset(out, 0, channels * sizeof *to);
        else
            copy_pixels(from + (ptrdiff_t)(move.flip ? width - 1 - source : source) * channels, move.flip,
                        count, channels, out);
    }
}

void augment_move(const Augmentation *augmentation, bool mirrored, Random *random, Shape shape,
                  const float *from, float *to) {
    Move move = {.reflect = augmentation->reflect, .flip = augmentation->flip && mirrored};
    move.across = (int)random_between(random, -augmentation->shift, augmentation->shift);
    move.down = (int)random_between(random, -augmentation->shift, augmentation->shift);
    int width = shape_width(shape), height = shape_height(shape), channels = shape_channels(shape);
    ptrdiff_t row = (ptrdiff_t)width * channels;
    for (int y = 0; y < height; y++, to += row) {
        int source = fold(y - move.down, height, move.reflect);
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

/* The square's centre is anywhere in the picture, so it may hang over an edge. */
static Range draw_span(Random *random, int side, int size) {
    int64_t first = random_below(random, size) - side / 2;
    return (Range){MAX(first, 0), MIN(first + side, size) - MAX(first, 0)};
}

void augment_cutout(const Augmentation *augmentation, Random *random, Shape shape, float *values) {
    int width = shape_width(shape), channels = shape_channels(shape);
    Range columns = draw_span(random, augmentation->cutout, width);
    Range rows = draw_span(random, augmentation->cutout, shape_height(shape));
    for (int64_t y = rows.first; y < rows.first + rows.count; y++)
        memset(values + (y * width + columns.first) * channels, 0,
               (size_t)(columns.count * channels) * sizeof *values);
}
