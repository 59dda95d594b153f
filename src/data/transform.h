/* Operations on 8-bit images. */
#pragma once

#include "compute/jobs/compose.h"
#include "data/image.h"

/*
 * For loops that gain from wide vectors. AVX2 comes without FMA, so both versions give the same bytes.
 * ThreadSanitizer cannot run the code that picks one.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDE_VECTORS
#endif

/* Frees the image and puts another version of the same picture in its place. */
void image_replace(Image *image, Image *replacement);

/* Applies an EXIF orientation. An image without pixels has only its size turned. */
bool image_turn_upright(Image *image, int orientation, Error *error);

/* Grey to RGB or back, unless it has that many channels already. */
bool image_convert_channels(Image *image, int channels, Error *error);

/* Scales with a triangle filter that widens when it shrinks, as Pillow's and torchvision's bilinear does. */
void image_place(const Image *picture, Placement placement, uint8_t background, const Image *canvas);

/* Fills the canvas from the middle of the picture, turned anticlockwise. What lies outside is black. */
void image_rotate(const Image *picture, float degrees, const Image *canvas);

/* For RGB. Any other image gets only the exposure. */
void image_change_colour(const Image *image, ColourChange change);

/* Fills the image from one plane for each channel. */
void image_interleave(const uint8_t *planes, const Image *image);
