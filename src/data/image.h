/* Image files: JPEG, PNG, WebP, TIFF, BMP, GIF and binary PPM or PGM, told apart by their content. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { MAX_IMAGE_PIXELS = 250 * 1000 * 1000, MAX_IMAGE_SIDE = 100 * 1000 };

typedef struct {
    int width, height;
} Size;

/* Upright, 8 bits a sample, channels last, rows unpadded. */
typedef struct {
    uint8_t *pixels;
    int width, height, channels;
    Size original; /* of the picture that this is a scaled copy of */
} Image;

/*
 * Gives one channel for a grey file and three for any other. A JPEG much larger than `enough` on both sides
 * is decoded at a reduced scale; a zero size asks for every pixel. Errors name the file and the reason.
 */
bool image_load(Image *image, const char *path, Size enough, Error *error);
/* Reads only the header, so `pixels` is null. */
bool image_probe(Image *image, const char *path, Error *error);

/* The pixels are not initialised. */
bool image_create(Image *image, int width, int height, int channels, Error *error);
void image_free(Image *image);

static inline size_t image_bytes(const Image *image) {
    return (size_t)image->width * (size_t)image->height * (size_t)image->channels;
}

/* For a value from 0 to 255. */
static inline uint8_t round_to_byte(float value) {
    return (uint8_t)(int)(value + 0.5F); /* NOLINT(bugprone-incorrect-roundings): never negative */
}
