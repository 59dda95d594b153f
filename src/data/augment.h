/* Random changes to training samples. Each is off unless its [net] key is given. */
#pragma once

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
} Augmentation;

extern const Option augmentation_options[];

bool augmentation_read(Augmentation *augmentation, const Section *net, const Preprocessing *preprocessing,
                       Error *error);

/* Such as "flip, shift up to 2 px", or "none". The caller frees it. */
char *augmentation_text(const Augmentation *augmentation);
