/* BMP, by stb_image. That reads zeros past the end of a file, so the reads are watched. */
#include "data/decoder.h"

#include <stb_image.h>
#include <stdlib.h>

static int read_bytes(void *context, char *bytes, int count) {
    return (int)decoding_read(context, bytes, (size_t)count);
}

static void skip_bytes(void *context, int count) {
    decoding_read(context, nullptr, (size_t)count);
}

static int at_end(void *context) {
    const Decoding *decoding = context;
    return decoding->position == decoding->bytes;
}

bool decode_bmp(Decoding *decoding) {
    static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, at_end};
    int width = 0, height = 0, channels = 0;
    if (!stbi_info_from_callbacks(&callbacks, decoding, &width, &height, &channels))
        return decoding_failed(decoding, "its header is wrong, or it is compressed");
    if (!decoding_declare(decoding, width, llabs(height), 3)) /* a negative height means top row first */
        return false;
    if (decoding->header_only)
        return true;
    decoding->position = 0;
    decoding->image->pixels = stbi_load_from_callbacks(&callbacks, decoding, &width, &height, &channels, 3);
    if (decoding->exhausted)
        return decoding_truncated(decoding);
    return decoding->image->pixels || decoding_failed(decoding, stbi_failure_reason());
}
