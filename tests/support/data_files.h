/* Image and array files for the tests of data sets. Names are in the scratch folder; each returns the path.
 */
#pragma once

#include "data/loader.h"
#include "testing.h"

/* The caller frees it. */
Image noise_image(int width, int height, int channels, uint64_t seed);

const char *write_pnm(const char *name, const Image *image);
/* A grey 2x2 picture of one value. */
const char *write_flat(const char *name, int value);

/* Such as write_array("x.npy", "<f4", "(2, 3)", values, sizeof values). */
const char *write_array(const char *name, const char *type, const char *shape, const void *items,
                        size_t bytes);

/* A config of one [net] section, from keys such as "flip=1 shift=2". It lasts until the next call. */
const Section *net_keys(const char *keys);
Preprocessing preprocessing_of(const char *keys, Shape input);

Dataset *open_scratch_dataset(const char *name);
/* Fails unless opening it is refused with that text in the message. */
void assert_dataset_refused(const char *name, const char *reason);
