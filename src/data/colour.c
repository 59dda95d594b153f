/* Hue, saturation and exposure, without branches, so that the compiler vectorises the loops. */
#include "data/transform.h"

#include "base/numbers.h"

#include <string.h>

/* Pixels are changed in blocks, each step a plain loop over one. */
enum { BLOCK = 256 };

/* A turn of the colour circle has six sectors, of this many steps each. */
enum { SECTOR = 1 << 16, TURN = 6 * SECTOR };

/* How much of the chroma a channel lacks at this angle from its own hue: none within a sector of it. */
static inline float shortfall(int angle) {
    angle -= angle >= TURN ? TURN : 0;
    int distance = MIN(angle, TURN - angle);
    return (float)CLAMP(distance - SECTOR, 0, SECTOR) * (1.0F / SECTOR);
}

static inline int clamp_to_byte(float value) {
    int rounded = (int)(value + 0.5F); /* NOLINT(bugprone-incorrect-roundings): negatives end as 0 anyway */
    return CLAMP(rounded, 0, 255);
}

WIDE_VECTORS static void change_block(uint8_t *rgb, int hue_steps, float saturation, float exposure) {
    uint8_t planes[3][BLOCK];
    for (int i = 0; i < BLOCK; i++)
        for (int channel = 0; channel < 3; channel++)
            planes[channel][i] = rgb[3 * i + channel];
    for (int i = 0; i < BLOCK; i++) {
        int red = planes[0][i], green = planes[1][i], blue = planes[2][i];
        int most = MAX(red, MAX(green, blue)), chroma = most - MIN(red, MIN(green, blue));
        int sectors = most == red     ? green - blue + (green < blue ? 6 * chroma : 0)
                      : most == green ? blue - red + 2 * chroma
                                      : red - green + 4 * chroma; /* times the chroma */
        int hue = (int)((float)sectors * SECTOR / (float)MAX(chroma, 1)) + hue_steps;
        hue -= hue >= TURN ? TURN : 0;
        float value = (float)most * exposure, depth = (float)chroma * exposure * saturation;
        planes[0][i] = (uint8_t)clamp_to_byte(value - depth * shortfall(hue));
        planes[1][i] = (uint8_t)clamp_to_byte(value - depth * shortfall(hue + 4 * SECTOR));
        planes[2][i] = (uint8_t)clamp_to_byte(value - depth * shortfall(hue + 2 * SECTOR));
    }
    for (int i = 0; i < BLOCK; i++)
        for (int channel = 0; channel < 3; channel++)
            rgb[3 * i + channel] = planes[channel][i];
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
