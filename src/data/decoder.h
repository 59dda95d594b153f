/* What image.c and the decoder of each format tell one another. */
#pragma once

#include "data/image.h"

typedef struct {
    const char *path;
    const char *format; /* its name, for messages */
    const uint8_t *data;
    size_t bytes;
    size_t position; /* of decoding_read */
    bool exhausted;  /* it was asked for more when nothing was left */
    Size enough;
    bool header_only;
    int orientation; /* EXIF's 1 to 8; anything else counts as 1 */
    Image *image;    /* as stored, before it is turned upright; the caller frees it after a failure too */
    Error *error;
} Decoding;

/*
 * A decoder notes the orientation and declares the size. Unless the header is all that is wanted, it then
 * allocates the image and fills it.
 */
typedef bool Decoder(Decoding *decoding);

Decoder decode_jpeg, decode_png, decode_webp, decode_tiff, decode_bmp, decode_gif, decode_pnm;

/* Takes up to `count` bytes, or skips them if `bytes` is null. Returns how many. */
size_t decoding_read(Decoding *decoding, void *bytes, size_t count);

/* Refuses a size past the limits. `channels` is 1 or 3. */
bool decoding_declare(Decoding *decoding, int64_t width, int64_t height, int channels);
bool decoding_allocate(Decoding *decoding);

/* Fills the image with the leading channels of wider pixels, which may be the image's own memory. */
void decoding_drop_alpha(Decoding *decoding, const uint8_t *pixels, int pixel_bytes);

/* Takes the orientation from EXIF data, with or without its "Exif" prefix. */
void decoding_read_exif(Decoding *decoding, const void *exif, size_t bytes);

/* Both are false. */
bool decoding_truncated(Decoding *decoding);
bool decoding_failed(Decoding *decoding, const char *reason);
