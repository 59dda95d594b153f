/*
 * Makes a batch out of samples that an accelerator keeps, by choices that the host has drawn. The host does
 * the same for one sample at a time in data/pipeline.c.
 */
#pragma once

#include "base/numbers.h"

/* Where a whole picture lands on a canvas, in the canvas's pixels. It may reach past the edges. */
typedef struct {
    int64_t left, top, width, height;
} Placement;

/* Darknet's change in HSV: the hue is added, as a share of the circle, and the others are factors. */
typedef struct {
    float hue, saturation, exposure;
} ColourChange;

typedef struct {
    int across, down;
    bool flip, reflect;
} Move;

typedef struct {
    Range columns, rows;
} Patch;

/* The random choices for one showing of a sample, in the order in which they apply. */
typedef struct {
    Placement placement;
    float degrees; /* only the host turns pictures */
    ColourChange colour;
    Move move;
    Patch cutout;
} Look;

/* A sample's part in a row. One that is all zeros has none. */
typedef struct {
    int64_t offset; /* in bytes */
    int width, height;
    Look look;
    Patch patch; /* within this, it takes `share` from what the earlier ingredients made */
    float share;
} Ingredient;

/* Of one channel: its mean, and 1 / std. */
typedef struct {
    float mean, factor;
} Scaling;

enum { MAX_COMPOSED_COLOURS = 4 };

typedef struct Composition {
    const void *samples;
    const Ingredient *ingredients;
    int rows, ingredients_per_row;
    int width, height, channels;
    bool has_pictures; /* of bytes, which are normalised; other samples are floats that go in as they are */
    bool reframes;     /* pictures follow their placement; otherwise they have the batch's size */
    bool mirrored;     /* the finished rows are */
    int background;
    Scaling scalings[MAX_COMPOSED_COLOURS];
    float *to;
} Composition;
