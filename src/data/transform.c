#include "data/transform.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

void image_replace(Image *image, Image *replacement) {
    replacement->original = image->original;
    image_free(image);
    *image = *replacement;
}

/* Copies the pixels at origin + x * across + y * down, in tiles that keep a transposition in the cache. */
static void gather(const uint8_t *origin, ptrdiff_t across, ptrdiff_t down, Image to) {
    enum { TILE = 64 };
    for (int left = 0; left < to.width; left += TILE)
        for (int y = 0; y < to.height; y++) {
            uint8_t *out = to.pixels + ((size_t)y * to.width + left) * to.channels;
            for (int x = left; x < MIN(left + TILE, to.width); x++)
                for (int channel = 0; channel < to.channels; channel++)
                    *out++ = origin[x * across + y * down + channel];
        }
}

bool image_turn_upright(Image *image, int orientation, Error *error) {
    if (orientation < 2 || orientation > 8)
        return true;
    bool transposed = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    Image upright = *image;
    if (transposed) {
        upright.width = image->height;
        upright.height = image->width;
        image->original = (Size){image->original.height, image->original.width};
    }
    if (image->pixels) {
        if (!image_create(&upright, upright.width, upright.height, upright.channels, error))
            return false;
        ptrdiff_t column = image->channels, row = column * image->width;
        const uint8_t *origin =
            image->pixels + (from_right ? row - column : 0) + (from_bottom ? row * (image->height - 1) : 0);
        column = from_right ? -column : column;
        row = from_bottom ? -row : row;
        gather(origin, transposed ? row : column, transposed ? column : row, upright);
    }
    image_replace(image, &upright);
    return true;
}

WIDE_VECTORS static void grey_to_rgb(const uint8_t *restrict grey, size_t count, uint8_t *restrict rgb) {
    for (size_t i = 0; i < count; i++)
        rgb[3 * i] = rgb[3 * i + 1] = rgb[3 * i + 2] = grey[i];
}

/* ITU-R BT.601 luma, in 16-bit fixed point. */
WIDE_VECTORS static void rgb_to_grey(const uint8_t *restrict rgb, size_t count, uint8_t *restrict grey) {
    for (size_t i = 0; i < count; i++)
        grey[i] =
            (uint8_t)((19595 * rgb[3 * i] + 38470 * rgb[3 * i + 1] + 7471 * rgb[3 * i + 2] + 32768) >> 16);
}

bool image_convert_channels(Image *image, int channels, Error *error) {
    if (image->channels == channels)
        return true;
    Image converted;
    if (!image_create(&converted, image->width, image->height, channels, error))
        return false;
    size_t count = (size_t)image->width * (size_t)image->height;
    if (channels == 3)
        grey_to_rgb(image->pixels, count, converted.pixels);
    else
        rgb_to_grey(image->pixels, count, converted.pixels);
    image_replace(image, &converted);
    return true;
}

static inline const uint8_t *pixel_or_null(Image picture, int x, int y) {
    bool inside = x >= 0 && x < picture.width && y >= 0 && y < picture.height;
    return inside ? picture.pixels + ((size_t)y * picture.width + x) * picture.channels : nullptr;
}

/* Bilinear, at a position in 256ths of a pixel. */
static inline void interpolate(Image picture, int x, int y, uint8_t *out) {
    int right = x & 255, lower = y & 255;
    const uint8_t *corners[4];
    for (int corner = 0; corner < 4; corner++)
        corners[corner] = pixel_or_null(picture, (x >> 8) + corner % 2, (y >> 8) + corner / 2);
    for (int channel = 0; channel < picture.channels; channel++) {
        int values[4];
        for (int corner = 0; corner < 4; corner++)
            values[corner] = corners[corner] ? corners[corner][channel] : 0;
        int above = values[0] * (256 - right) + values[1] * right;
        int below = values[2] * (256 - right) + values[3] * right;
        out[channel] = (uint8_t)((above * (256 - lower) + below * lower + 32768) >> 16);
    }
}

void image_rotate(const Image *picture, float degrees, const Image *canvas) {
    const Image from = *picture, to = *canvas;
    double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
    const double unit = 1 << 24; /* positions are stepped in fixed point, finely enough not to drift */
    int64_t step_x = llround(cosine * unit), step_y = llround(sine * unit);
    uint8_t *out = to.pixels;
    for (int row = 0; row < to.height; row++) {
        double across = -(to.width - 1) / 2.0, down = row - (to.height - 1) / 2.0;
        int64_t x = llround(((from.width - 1) / 2.0 + cosine * across - sine * down) * unit);
        int64_t y = llround(((from.height - 1) / 2.0 + sine * across + cosine * down) * unit);
        for (int column = 0; column < to.width; column++, x += step_x, y += step_y, out += to.channels)
            interpolate(from, (int)((x + 32768) >> 16), (int)((y + 32768) >> 16), out);
    }
}

static inline void interleave(const uint8_t *restrict planes, size_t count, int channels,
                              uint8_t *restrict pixels) {
    for (size_t i = 0; i < count; i++)
        for (int channel = 0; channel < channels; channel++)
            pixels[i * channels + channel] = planes[channel * count + i];
}

WIDE_VECTORS static void interleave_rgb(const uint8_t *planes, size_t count, uint8_t *pixels) {
    interleave(planes, count, 3, pixels);
}

void image_interleave(const uint8_t *planes, const Image *image) {
    size_t count = (size_t)image->width * (size_t)image->height;
    if (image->channels == 3)
        interleave_rgb(planes, count, image->pixels);
    else
        interleave(planes, count, image->channels, image->pixels);
}
