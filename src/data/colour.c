/* Hue, saturation and exposure. */
#include "data/transform.h"

#include "compute/pixel_formulas.h"

#include <string.h>

/* Pixels are changed in blocks, each step a plain loop over one. */
enum { BLOCK = 256 };

typedef struct {
    uint8_t planes[3][BLOCK];
    int hue[BLOCK];
    float value[BLOCK], chroma[BLOCK];
} Block;

static inline void to_changed_hsv(Block *block, int hue_steps, float saturation, float exposure) {
    for (int i = 0; i < BLOCK; i++) {
        Hsv hsv = changed_hsv(block->planes[0][i], block->planes[1][i], block->planes[2][i], hue_steps,
                              saturation, exposure);
        block->hue[i] = hsv.hue;
        block->value[i] = hsv.value;
        block->chroma[i] = hsv.chroma;
    }
}

static inline void to_plane(Block *block, int channel) {
    int distances[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        distances[i] = hue_distance(block->hue[i], channel);
    for (int i = 0; i < BLOCK; i++)
        block->planes[channel][i] = (uint8_t)channel_byte(block->value[i], block->chroma[i], distances[i]);
}

WIDE_VECTORS static void change_block(uint8_t *rgb, int hue_steps, float saturation, float exposure) {
    Block block;
    for (int i = 0; i < BLOCK; i++)
        for (int channel = 0; channel < 3; channel++)
            block.planes[channel][i] = rgb[3 * i + channel];
    to_changed_hsv(&block, hue_steps, saturation, exposure);
    for (int channel = 0; channel < 3; channel++)
        to_plane(&block, channel);
    for (int i = 0; i < BLOCK; i++)
        for (int channel = 0; channel < 3; channel++)
            rgb[3 * i + channel] = block.planes[channel][i];
}

WIDE_VECTORS static void change_exposure(uint8_t *bytes, size_t count, float exposure) {
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)clamp_to_byte((float)bytes[i] * exposure);
}

void image_change_colour(const Image *image, ColourChange change) {
    size_t bytes = image_bytes(image);
    if (changes_only_exposure(change, image->channels)) {
        change_exposure(image->pixels, bytes, change.exposure);
        return;
    }
    int hue_steps = hue_steps_of(change);
    uint8_t block[3 * BLOCK] = {};
    for (size_t done = 0; done < bytes; done += sizeof block) {
        size_t count = MIN(sizeof block, bytes - done);
        memcpy(block, image->pixels + done, count);
        change_block(block, hue_steps, change.saturation, change.exposure);
        memcpy(image->pixels + done, block, count);
    }
}
