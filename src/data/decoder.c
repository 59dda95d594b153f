#include "data/decoder.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <errno.h>
#include <inttypes.h>
#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

size_t decoding_read(Decoding *decoding, void *bytes, size_t count) {
    count = MIN(count, decoding->bytes - decoding->position);
    if (bytes) {
        memcpy(bytes, decoding->data + decoding->position, count);
        decoding->exhausted |= count == 0;
    }
    decoding->position += count;
    return count;
}

bool decoding_declare(Decoding *decoding, int64_t width, int64_t height, int channels) {
    if (width < 1 || height < 1)
        return decoding_failed(decoding, "it has no pixels");
    if (MAX(width, height) > MAX_IMAGE_SIDE || width * height > MAX_IMAGE_PIXELS)
        return FAIL_AT(decoding->error, ((Place){decoding->path, 0}),
                       "the image is too large: %" PRId64 "x%" PRId64
                       ", where the limits are %d megapixels and %d pixels a side",
                       width, height, MAX_IMAGE_PIXELS / 1000000, MAX_IMAGE_SIDE);
    *decoding->image = (Image){nullptr, (int)width, (int)height, channels, {(int)width, (int)height}};
    return true;
}

bool decoding_allocate(Decoding *decoding) {
    Image *image = decoding->image;
    image->pixels = malloc(image_bytes(image));
    return image->pixels || decoding_failed(decoding, strerror(ENOMEM));
}

void decoding_drop_alpha(Decoding *decoding, const uint8_t *pixels, int pixel_bytes) {
    const Image image = *decoding->image;
    uint8_t *end = image.pixels + image_bytes(&image);
    for (uint8_t *out = image.pixels; out < end; pixels += pixel_bytes)
        for (int channel = 0; channel < image.channels; channel++)
            *out++ = pixels[channel];
}

void decoding_read_exif(Decoding *decoding, const void *exif, size_t bytes) {
    static const char prefix[] = "Exif\0";
    uint8_t *block = allocate(sizeof prefix + bytes, 1);
    size_t added = bytes >= sizeof prefix && memcmp(exif, prefix, sizeof prefix) == 0 ? 0 : sizeof prefix;
    memcpy(block, prefix, added);
    memcpy(block + added, exif, bytes);
    ExifData *data = exif_data_new_from_data(block, (unsigned)(added + bytes));
    const ExifEntry *entry =
        data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        decoding->orientation = exif_get_short(entry->data, exif_data_get_byte_order(data));
    exif_data_unref(data);
    free(block);
}

bool decoding_truncated(Decoding *decoding) {
    return FAIL_AT(decoding->error, ((Place){decoding->path, 0}),
                   "the %s file is truncated or damaged: its data ends early", decoding->format);
}

bool decoding_failed(Decoding *decoding, const char *reason) {
    return FAIL_AT(decoding->error, ((Place){decoding->path, 0}), "damaged or unsupported %s file: %s",
                   decoding->format, reason);
}
