/* Scaling, one canvas row at a time: first down the columns, which vectorises fully, and then along the row.
 */
#include "data/transform.h"

#include "base/memory.h"
#include "compute/pixel_formulas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 4 };

/* The channels of one pixel, and whatever follows them. */
typedef float Pixel __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

/* Along one axis, canvas pixel visible.first + i is a weighted sum of `taps` source pixels from starts[i]. */
typedef struct {
    Range visible;
    int taps;
    int *starts;
    float *weights;
} Filter;

static Filter filter_create(int source_size, int64_t offset, int64_t scaled_size, int canvas_size) {
    int64_t first = MAX(offset, 0), end = MIN(offset + scaled_size, canvas_size);
    Triangle triangle = triangle_for(source_size, scaled_size);
    Filter filter = {{first, MAX(end - first, 0)}, triangle.taps, nullptr, nullptr};
    filter.starts = allocate((size_t)filter.visible.count, sizeof *filter.starts);
    filter.weights = allocate((size_t)(filter.visible.count * filter.taps), sizeof *filter.weights);
    for (int64_t i = 0; i < filter.visible.count; i++) {
        double centre = triangle_centre(triangle, first + i - offset);
        filter.starts[i] = triangle_start(triangle, centre);
        float *weights = filter.weights + i * filter.taps, total = 0;
        for (int tap = 0; tap < filter.taps; tap++)
            total += weights[tap] = triangle_weight(triangle, centre, filter.starts[i] + tap);
        for (int tap = 0; tap < filter.taps; tap++)
            weights[tap] /= total;
    }
    return filter;
}

static void filter_destroy(Filter *filter) {
    free(filter->starts);
    free(filter->weights);
}

WIDE_VECTORS static void blend_rows(const uint8_t *restrict rows, size_t stride, const float *weights,
                                    int taps, int count, float *restrict sums) {
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int tap = 0; tap < taps; tap += 2) { /* in pairs, to halve the passes over the sums */
        bool paired = tap + 1 < taps;
        const uint8_t *upper = rows + tap * stride, *lower = upper + (paired ? stride : 0);
        float upper_weight = weights[tap], lower_weight = paired ? weights[tap + 1] : 0;
        for (int i = 0; i < count; i++)
            sums[i] += upper_weight * (float)upper[i] + lower_weight * (float)lower[i];
    }
}

/* Both rows need LANES floats to spare. A pixel's surplus lanes are overwritten by the next pixel. */
static inline void blend_pixels(const float *row, Filter filter, int taps, int channels, float *sums) {
    for (int64_t x = 0; x < filter.visible.count; x++, filter.weights += taps, sums += channels) {
        const float *pixels = row + (ptrdiff_t)(filter.starts[x] - filter.starts[0]) * channels;
        for (int channel = 0; channel < channels; channel += LANES) {
            Pixel sum = filter.weights[0] * *(const Pixel *)(pixels + channel);
            for (int tap = 1; tap < taps; tap++)
                sum += filter.weights[tap] * *(const Pixel *)(pixels + (ptrdiff_t)tap * channels + channel);
            *(Pixel *)(sums + channel) = sum;
        }
    }
}

/* Constants let the compiler unroll the usual cases. */
WIDE_VECTORS static void blend_columns(const float *row, const Filter *filter, int channels, float *sums) {
    switch (channels == 3 ? filter->taps : 0) {
    case 2: blend_pixels(row, *filter, 2, 3, sums); break;
    case 3: blend_pixels(row, *filter, 3, 3, sums); break;
    case 4: blend_pixels(row, *filter, 4, 3, sums); break;
    default: blend_pixels(row, *filter, filter->taps, channels, sums);
    }
}

WIDE_VECTORS static void round_row(const float *restrict values, int count, uint8_t *restrict bytes) {
    for (int i = 0; i < count; i++)
        bytes[i] = round_to_byte(values[i]);
}

static void resample(const Image *picture, const Filter *across, const Filter *down, const Image *canvas) {
    int channels = picture->channels, width = (int)across->visible.count;
    int source_values = (across->starts[width - 1] + across->taps - across->starts[0]) * channels;
    float *source_row = allocate((size_t)source_values + LANES, sizeof(float));
    float *canvas_row = allocate((size_t)width * channels + LANES, sizeof(float));
    size_t stride = (size_t)picture->width * channels;
    for (int64_t y = 0; y < down->visible.count; y++) {
        const uint8_t *rows =
            picture->pixels + down->starts[y] * stride + (size_t)across->starts[0] * channels;
        blend_rows(rows, stride, down->weights + y * down->taps, down->taps, source_values, source_row);
        blend_columns(source_row, across, channels, canvas_row);
        int64_t first_pixel = (down->visible.first + y) * canvas->width + across->visible.first;
        round_row(canvas_row, width * channels, canvas->pixels + first_pixel * channels);
    }
    free(source_row);
    free(canvas_row);
}

void image_place(const Image *picture, Placement placement, uint8_t background, const Image *canvas) {
    Filter across = filter_create(picture->width, placement.left, placement.width, canvas->width);
    Filter down = filter_create(picture->height, placement.top, placement.height, canvas->height);
    if (across.visible.count < canvas->width || down.visible.count < canvas->height)
        memset(canvas->pixels, background, image_bytes(canvas));
    if (across.visible.count > 0)
        resample(picture, &across, &down, canvas);
    filter_destroy(&across);
    filter_destroy(&down);
}
