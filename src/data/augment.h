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

/* The most samples that go into one row. */
int augmentation_ingredients(const Augmentation *augmentation);

/* ---- The random choices, which are the same wherever they are then carried out ---- */

/* `original` is the picture's size, which matters only if the augmentation reframes. */
Look augment_draw_look(const Augmentation *augmentation, const Preprocessing *preprocessing, Size original,
                       bool mirrored, Random *random);
/* The share that mixup gives to the other sample. */
float augment_draw_blend(const Augmentation *augmentation, Random *random);

enum { MAX_PATCHES = 3 };

/* What cutmix or mosaic takes from other samples. Returns how many, which is often none. They do not overlap.
 */
int augment_draw_patches(const Augmentation *augmentation, Random *random, Shape shape,
                         Patch patches[MAX_PATCHES]);
/* The share of the picture that it covers. */
float augment_patch_share(Patch patch, Shape shape);

/* ---- The steps on the host, in their order. Colour comes second, by image_change_colour. ---- */

/* Fills a canvas of the net's size, with the background where the picture does not reach. */
bool augment_frame(const Augmentation *augmentation, const Preprocessing *preprocessing, const Image *whole,
                   const Look *look, const Image *canvas, Error *error);
uint8_t augment_background(const Preprocessing *preprocessing);
void augment_move(Move move, Shape shape, const float *from, float *to);
void augment_cutout(Patch patch, Shape shape, float *values);
void augment_blend(float share, Shape shape, const float *other, float *values);
void augment_paste(Patch patch, Shape shape, const float *other, float *values);
