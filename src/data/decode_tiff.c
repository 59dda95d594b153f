/* TIFF, by libtiff. */
#include "data/decoder.h"

#include <pthread.h>
#include <stdlib.h>
#include <tiffio.h>

enum { REASON_BYTES = 1024 }; /* what libtiff asks for */

static void silence_libtiff() {
    TIFFSetErrorHandler(nullptr);
    TIFFSetWarningHandler(nullptr);
}

/* libtiff multiplies colours by their alpha, unless it believes that this has been done already. */
static void keep_stored_colours(TIFF *tiff) {
    uint16_t count = 0, *kinds = nullptr;
    if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_ASSOCALPHA});
}

static bool read_pixels(Decoding *decoding, TIFFRGBAImage *picture) {
    picture->req_orientation = picture->orientation; /* as stored, since libtiff cannot transpose */
    uint32_t *rgba = calloc((size_t)picture->width * picture->height, sizeof *rgba);
    bool ok = rgba && TIFFRGBAImageGet(picture, rgba, picture->width, picture->height);
    if (ok)
        decoding_drop_alpha(decoding, (const uint8_t *)rgba, sizeof *rgba);
    free(rgba);
    return ok || decoding_truncated(decoding);
}

static bool read_picture(Decoding *decoding, TIFF *tiff) {
    char reason[REASON_BYTES] = "";
    TIFFRGBAImage picture;
    keep_stored_colours(tiff);
    if (!TIFFRGBAImageBegin(&picture, tiff, 1, reason))
        return decoding_failed(decoding, reason);
    decoding->orientation = picture.orientation;
    bool grey =
        picture.photometric == PHOTOMETRIC_MINISBLACK || picture.photometric == PHOTOMETRIC_MINISWHITE;
    bool ok = decoding_declare(decoding, picture.width, picture.height, grey ? 1 : 3) &&
              (decoding->header_only || (decoding_allocate(decoding) && read_pixels(decoding, &picture)));
    TIFFRGBAImageEnd(&picture);
    return ok;
}

bool decode_tiff(Decoding *decoding) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_libtiff);
    TIFF *tiff = TIFFOpen(decoding->path, "r");
    if (!tiff)
        return decoding_truncated(decoding);
    bool ok = read_picture(decoding, tiff);
    TIFFClose(tiff);
    return ok;
}
