/* PNG, by libspng, which unlike stb_image verifies the checksums. */
#include "data/decoder.h"

#include <spng.h>

static bool succeeded(Decoding *decoding, int status) {
    if (status == SPNG_IO_EOF)
        return decoding_truncated(decoding);
    return status == SPNG_OK || decoding_failed(decoding, spng_strerror(status));
}

static bool read_pixels(Decoding *decoding, spng_ctx *png, const struct spng_ihdr *header) {
    Image *image = decoding->image;
    /* libspng gives one channel only for grey that is stored in that very form. */
    bool plain_grey = header->color_type == SPNG_COLOR_TYPE_GRAYSCALE && header->bit_depth == 8;
    int channels = image->channels, decoded_channels = plain_grey ? 1 : 3;
    image->channels = decoded_channels;
    if (!decoding_allocate(decoding) ||
        !succeeded(decoding, spng_decode_image(png, image->pixels, image_bytes(image),
                                               plain_grey ? SPNG_FMT_PNG : SPNG_FMT_RGB8, 0)))
        return false;
    image->channels = channels;
    if (channels < decoded_channels)
        decoding_drop_alpha(decoding, image->pixels, decoded_channels);
    /* EXIF data may follow the pixels. Trouble in that part of the file leaves the picture whole. */
    spng_decode_chunks(png);
    return true;
}

static bool read_picture(Decoding *decoding, spng_ctx *png) {
    struct spng_ihdr header;
    if (!succeeded(decoding, spng_set_png_buffer(png, decoding->data, decoding->bytes)) ||
        !succeeded(decoding, spng_get_ihdr(png, &header)))
        return false;
    bool grey = header.color_type == SPNG_COLOR_TYPE_GRAYSCALE ||
                header.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA;
    if (!decoding_declare(decoding, header.width, header.height, grey ? 1 : 3) ||
        !(decoding->header_only || read_pixels(decoding, png, &header)))
        return false;
    struct spng_exif exif;
    if (spng_get_exif(png, &exif) == SPNG_OK)
        decoding_read_exif(decoding, exif.data, exif.length);
    return true;
}

bool decode_png(Decoding *decoding) {
    spng_ctx *png = spng_ctx_new(0);
    bool ok = png ? read_picture(decoding, png) : succeeded(decoding, SPNG_EMEM);
    spng_ctx_free(png);
    return ok;
}
