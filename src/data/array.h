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
