/* Binary PPM and PGM. stb_image ignores their maximum value, their byte order and a missing tail. */
#include "data/decoder.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdio.h>

static int next_byte(Decoding *decoding) {
    uint8_t byte = 0;
    return decoding_read(decoding, &byte, 1) ? byte : EOF;
}

/* It also takes the one byte that ends the number. Gives 0 if there is none. */
static int64_t next_number(Decoding *decoding) {
    int byte = next_byte(decoding);
    for (bool comment = false; byte != EOF && (comment || byte == '#' || isspace(byte));) {
        comment = byte == '#' || (comment && byte != '\n' && byte != '\r');
        byte = next_byte(decoding);
    }
    int64_t number = 0;
    for (; isdigit(byte) && number < INT32_MAX; byte = next_byte(decoding))
        number = 10 * number + (byte - '0');
    return number;
}

bool decode_pnm(Decoding *decoding) {
    decoding->position = 2;
    int64_t width = next_number(decoding), height = next_number(decoding), white = next_number(decoding);
    if (white < 1 || white > UINT16_MAX)
        return decoding_failed(decoding, "its header is wrong");
    if (!decoding_declare(decoding, width, height, decoding->data[1] == '5' ? 1 : 3))
        return false;
    if (decoding->header_only)
        return true;
    size_t count = image_bytes(decoding->image), sample_bytes = white > UINT8_MAX ? 2 : 1;
    if (decoding->bytes - decoding->position < count * sample_bytes)
        return decoding_truncated(decoding);
    if (!decoding_allocate(decoding))
        return false;
    const uint8_t *samples = decoding->data + decoding->position;
    uint8_t *pixels = decoding->image->pixels;
    float scale = 255.0F / (float)white;
    for (size_t i = 0; i < count; i++) {
        int value = sample_bytes == 2 ? samples[2 * i] << 8 | samples[2 * i + 1] : samples[i];
        pixels[i] = round_to_byte((float)MIN(value, (int)white) * scale);
    }
    return true;
}
