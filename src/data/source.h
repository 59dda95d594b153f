/* Where a split's samples are kept: in image files, or along the first axis of an array. */
#pragma once

#include "data/dataset.h"
#include "data/image.h"
#include "formats/npy.h"

struct SampleSource {
    Names files;
    Npy array; /* has no items if there are files */
};

void source_destroy(SampleSource *source);

/* As image_load. */
bool sample_read_picture(const Sample *sample, Size enough, Image *picture, Error *error);

/* Asks the system to start reading it from disk. */
void sample_read_ahead(const Sample *sample);
