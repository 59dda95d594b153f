/* Hue, saturation and exposure. Masks stand in for branches, so that the compiler vectorises the loops. */
#include "data/transform.h"

#include "base/numbers.h"

#include <string.h>

/* Pixels are changed in blocks, each step a plain loop over one. */
enum { BLOCK = 256 };

/* A turn of the colour circle has six sectors, of this many steps each. Red is at 0, green 2 and blue 4. */
enum { SECTOR = 1 << 16, TURN = 6 * SECTOR };

static inline int choose(bool condition, int yes, int no) {
    return (yes & -condition) | (no & ~-condition);
}

static inline int clamp(int value, int most) {
    value = MAX(value, 0);
    return MIN(value, most);
}

static inline int clamp_to_byte(float value) {
    return clamp((int)(value + 0.5F), 255); /* NOLINT(bugprone-incorrect-roundings): negatives end as 0 */
}

/* For an angle of less than two turns. */
static inline int wrap(int angle) {
    return angle - choose(angle >= TURN, TURN, 0);
}

typedef struct {
    uint8_t planes[3][BLOCK];
    int hue[BLOCK];
    float value[BLOCK], chroma[BLOCK];
} Block;

static inline void to_changed_hsv(Block *block, int hue_steps, float saturation, float exposure) {
    for (int i = 0; i < BLOCK; i++) {
        int red = block->planes[0][i], green = block->planes[1][i], blue = block->planes[2][i];
        int most = MAX(red, green), least = MIN(red, green);
        most = MAX(most, blue);
        int chroma = most - MIN(least, blue);
        int near_red = green - blue + choose(green < blue, 6 * chroma, 0);
        int elsewhere = choose(most == green, blue - red + 2 * chroma, red - green + 4 * chroma);
        float sectors = (float)choose(most == red, near_red, elsewhere) / (float)(chroma + (chroma == 0));
        block->hue[i] = wrap((int)(sectors * SECTOR) + hue_steps);
        block->value[i] = (float)most * exposure;
        block->chroma[i] = (float)chroma * exposure * saturation;
    }
}

/* A channel has the full value within one sector of its own hue, and loses the chroma over the next. */
static inline void to_plane(Block *block, int channel) {
    int distances[BLOCK];
    for (int i = 0; i < BLOCK; i++) {
        int angle = wrap(block->hue[i] + TURN - 2 * SECTOR * channel);
        distances[i] = clamp(MIN(angle, TURN - angle) - SECTOR, SECTOR);
    }
    for (int i = 0; i < BLOCK; i++)
        block->planes[channel][i] =
            (uint8_t)clamp_to_byte(block->value[i] - block->chroma[i] * ((float)distances[i] / SECTOR));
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
    if (image->channels != 3 || (change.hue == 0 && change.saturation == 1)) {
        change_exposure(image->pixels, bytes, change.exposure);
        return;
    }
    int hue_steps = ((int)(change.hue * TURN) % TURN + TURN) % TURN;
    uint8_t block[3 * BLOCK] = {0};
    for (size_t done = 0; done < bytes; done += sizeof block) {
        size_t count = MIN(sizeof block, bytes - done);
        memcpy(block, image->pixels + done, count);
        change_block(block, hue_steps, change.saturation, change.exposure);
        memcpy(image->pixels + done, block, count);
    }
}
