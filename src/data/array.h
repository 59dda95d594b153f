/* What the samples of an array are: pictures or plain values, and along which axes. */
#pragma once

#include "data/image.h"
#include "formats/npy.h"

/* Bytes in the shape (N, H, W), (N, H, W, C) or (N, C, H, W). */
bool array_holds_pictures(const Npy *array);

/* The input that one sample suggests. */
Shape array_natural_shape(const Npy *array);

bool array_read_picture(const Npy *array, int sample, Image *picture, Error *error);

/* Whether a sample's plain values can be an input of this shape. */
bool array_fits(const Npy *array, Shape input);
/* Gives them in nnc's element order, and refuses any that is not finite. */
bool array_read_values(const Npy *array, int sample, Shape input, float *values, Error *error);

/* The same two for a loss's targets. Where those are a flat list, one class number may stand for them. */
bool array_fits_targets(const Npy *array, Shape targets);
bool array_read_targets(const Npy *array, int sample, Shape targets, float *values, Error *error);

/* For DIR/x_test.npy, DIR/NAME_test.npy. Null unless the file's name starts with x. The caller frees it. */
char *array_sibling_path(const char *path, const char *name);
