/* Random changes to training samples. Each is off unless its [net] key is given. */
#pragma once

#include "base/numbers.h"
#include "base/random.h"
#include "data/preprocess.h"

typedef struct {
    int min_crop, max_crop;
    float aspect, angle;
    float hue, saturation, exposure;
    bool flip;
    int shift;
    bool reflect;
    int cutout;
    float mixup;
    bool cutmix, mosaic;
} Augmentation;

extern const Option augmentation_options[];

bool augmentation_read(Augmentation *augmentation, const Section *net, const Preprocessing *preprocessing,
                       Error *error);

/* For arrays that go in as they are, which have no colours. It gives a notice if that changes anything. */
void augmentation_drop_colour(Augmentation *augmentation);

/* Such as "flip, shift up to 2 px", or "none". The caller frees it. */
char *augmentation_text(const Augmentation *augmentation);

/* Whether it crops or turns, and so starts from the whole picture instead of one that fits the net. */
bool augmentation_reframes(const Augmentation *augmentation);
bool augmentation_recolours(const Augmentation *augmentation);
/* Whether it flips or shifts. */
bool augmentation_moves(const Augmentation *augmentation);

/* The short side that a whole picture needs for the closest crop. */
int augmentation_short_side(const Augmentation *augmentation, const Preprocessing *preprocessing);

/* The steps, in their order. Each draws what it needs from `random`. */

/* Fills a canvas of the net's size. */
bool augment_frame(const Augmentation *augmentation, const Preprocessing *preprocessing, const Image *whole,
                   Random *random, const Image *canvas, Error *error);
void augment_colour(const Augmentation *augmentation, Random *random, const Image *picture);
void augment_move(const Augmentation *augmentation, bool mirrored, Random *random, Shape shape,
                  const float *from, float *to);
void augment_cutout(const Augmentation *augmentation, Random *random, Shape shape, float *values);
/* Blends `other` into `values`, and returns the share that is other's. */
float augment_mix(const Augmentation *augmentation, Random *random, Shape shape, const float *other,
                  float *values);

/* A rectangle that cutmix or mosaic takes from another sample. */
typedef struct {
    Range columns, rows;
} Patch;

enum { MAX_PATCHES = 3 };

/* Returns how many there are, which is often none. They do not overlap. */
int augment_draw_patches(const Augmentation *augmentation, Random *random, Shape shape,
                         Patch patches[MAX_PATCHES]);
/* Returns the share of the picture that it covers. */
float augment_paste(Patch patch, Shape shape, const float *other, float *values);
