/* What augmentation does to one pixel, for the host's loops and for an accelerator's kernel. */
#pragma once

#include "compute/jobs/compose.h"

#ifndef FORMULA
#define FORMULA static inline
#endif

/* ---- Scaling along one axis, by a triangle filter that widens when it shrinks ---- */

typedef struct {
    double scale, radius;
    int taps, source_size;
} Triangle;

FORMULA Triangle triangle_for(int source_size, int64_t scaled_size) {
    double scale = (double)source_size / (double)scaled_size, radius = MAX(scale, 1);
    Triangle triangle = {scale, radius, MIN((int)ceil(2 * radius), source_size), source_size};
    return triangle;
}

/* Where a pixel of the scaled picture lies in the source. */
FORMULA double triangle_centre(Triangle triangle, int64_t position) {
    return ((double)position + 0.5) * triangle.scale - 0.5;
}

FORMULA int triangle_start(Triangle triangle, double centre) {
    int start = (int)floor(centre - triangle.radius) + 1;
    return CLAMP(start, 0, triangle.source_size - triangle.taps);
}

/* Still to be divided by the sum over the taps. */
FORMULA float triangle_weight(Triangle triangle, double centre, int source) {
    double weight = triangle.radius - fabs(source - centre);
    return (float)MAX(weight, 0);
}

/* ---- Colour. Masks stand in for branches, so that the compiler vectorises the host's loops. ---- */

/* A turn of the colour circle has six sectors, of this many steps each. Red is at 0, green 2 and blue 4. */
enum { SECTOR = 1 << 16, TURN = 6 * SECTOR };

FORMULA int choose(bool condition, int yes, int no) {
    return (yes & -(int)condition) | (no & ~-(int)condition);
}

FORMULA int clamp_to(int value, int most) {
    value = MAX(value, 0);
    return MIN(value, most);
}

FORMULA int clamp_to_byte(float value) {
    return clamp_to((int)(value + 0.5F), 255); /* NOLINT(bugprone-incorrect-roundings): negatives end as 0 */
}

/* For an angle of less than two turns. */
FORMULA int wrap_hue(int angle) {
    return angle - choose(angle >= TURN, TURN, 0);
}

FORMULA bool changes_only_exposure(ColourChange change, int channels) {
    return channels != 3 || (change.hue == 0 && change.saturation == 1);
}

FORMULA int hue_steps_of(ColourChange change) {
    return ((int)(change.hue * (int)TURN) % TURN + TURN) % TURN;
}

typedef struct {
    int hue;
    float value, chroma;
} Hsv;

FORMULA Hsv changed_hsv(int red, int green, int blue, int hue_steps, float saturation, float exposure) {
    int most = MAX(red, green), least = MIN(red, green);
    most = MAX(most, blue);
    int chroma = most - MIN(least, blue);
    int near_red = green - blue + choose(green < blue, 6 * chroma, 0);
    int elsewhere = choose(most == green, blue - red + 2 * chroma, red - green + 4 * chroma);
    float sectors = (float)choose(most == red, near_red, elsewhere) / (float)(chroma + (chroma == 0));
    Hsv hsv = {wrap_hue((int)(sectors * (int)SECTOR) + hue_steps), (float)most * exposure,
               (float)chroma * exposure * saturation};
    return hsv;
}

/* A channel has the full value within one sector of its own hue, and loses the chroma over the next. */
FORMULA int hue_distance(int hue, int channel) {
    int angle = wrap_hue(hue + TURN - 2 * SECTOR * channel);
    return clamp_to(MIN(angle, TURN - angle) - SECTOR, SECTOR);
}

FORMULA int channel_byte(float value, float chroma, int distance) {
    return clamp_to_byte(value - chroma * ((float)distance / (int)SECTOR));
}

FORMULA float normalized_byte(int byte, Scaling scaling) {
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the table is filled */
    return ((float)byte / 255 - scaling.mean) * scaling.factor;
}

/* ---- Moving and mixing ---- */

/* Where a position outside 0 to size - 1 takes its value from, or -1 for zeros. The edge is not repeated. */
FORMULA int fold_position(int position, int size, bool reflect) {
    if (position >= 0 && position < size)
        return position;
    return !reflect ? -1 : position < 0 ? -position : 2 * (size - 1) - position;
}

FORMULA int row_before_move(Move move, int y, int height) {
    return fold_position(y - move.down, height, move.reflect);
}

FORMULA int column_before_move(Move move, int x, int width) {
    int source = fold_position(x - move.across, width, move.reflect);
    return move.flip && source >= 0 ? width - 1 - source : source;
}

FORMULA float blended_value(float value, float other, float share) {
    return value + share * (other - value);
}
