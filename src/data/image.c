#include "data/image.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "data/decoder.h"
#include "data/transform.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *signature; /* the file's first bytes; ? is any byte */
    size_t length;
    const char *name;
    Decoder *decode; /* Null for a format that is only recognised */
} Format;

#define SIGNATURE(text) text, sizeof(text) - 1

static const Format formats[] = {
    {SIGNATURE("\xff\xd8"), "JPEG", decode_jpeg},
    {SIGNATURE("\x89PNG"), "PNG", decode_png},
    {SIGNATURE("RIFF????WEBP"), "WebP", decode_webp},
    {SIGNATURE("II?\0"), "TIFF", decode_tiff},
    {SIGNATURE("MM\0?"), "TIFF", decode_tiff},
    {SIGNATURE("BM"), "BMP", decode_bmp},
    {SIGNATURE("GIF8"), "GIF", decode_gif},
    {SIGNATURE("P5"), "PGM", decode_pnm},
    {SIGNATURE("P6"), "PPM", decode_pnm},
    {SIGNATURE("P2"), "plain-text PGM", nullptr},
    {SIGNATURE("P3"), "plain-text PPM", nullptr},
    {SIGNATURE("????ftypavi"), "AVIF", nullptr},
    {SIGNATURE("????ftyphe"), "HEIC", nullptr},
    {SIGNATURE("????ftypmif1"), "HEIC", nullptr},
    {SIGNATURE("\xff\x0a"), "JPEG XL", nullptr},
    {SIGNATURE("\0\0\0\x0cJXL"), "JPEG XL", nullptr},
    {SIGNATURE("\0\0\0\x0cjP  "), "JPEG 2000", nullptr},
};

static bool starts_with(const Decoding *decoding, const char *signature, size_t length) {
    if (decoding->bytes < length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (signature[i] != '?' && (uint8_t)signature[i] != decoding->data[i])
            return false;
    return true;
}

static const char *describe_stranger(const Decoding *decoding) {
    if (decoding->bytes == 0)
        return "the file is empty";
    if (starts_with(decoding, SIGNATURE("version https://git-lfs")))
        return "this is a Git LFS pointer, not an image; run 'git lfs pull' to fetch the real file";
    size_t first = 0;
    while (first + 1 < MIN(decoding->bytes, 256) && isspace(decoding->data[first]))
        first++;
    if (decoding->data[first] == '<')
        return "this is HTML or XML, not an image; a download may have failed";
    return "not an image: nnc reads JPEG, PNG, WebP, TIFF, BMP, GIF, PPM and PGM";
}

static bool decode(Decoding *decoding) {
    Place place = {decoding->path, 0};
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (!starts_with(decoding, format->signature, format->length))
            continue;
        if (!format->decode)
            return FAIL_AT(decoding->error, place, "%s is not supported; convert it to JPEG or PNG",
                           format->name);
        decoding->format = format->name;
        return format->decode(decoding);
    }
    return FAIL_AT(decoding->error, place, "%s", describe_stranger(decoding));
}

/* Mapping a small file costs several times as much as reading it, and stalls the other threads. */
static uint8_t *read_small_file(const char *path, size_t *bytes) {
    enum { SMALL_FILE = 1 << 20 };
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return nullptr;
    struct stat status;
    uint8_t *data = nullptr;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= SMALL_FILE) {
        *bytes = (size_t)status.st_size;
        data = allocate(*bytes, 1);
        if (read(file, data, *bytes) != status.st_size) {
            free(data);
            data = nullptr;
        }
    }
    close(file);
    return data;
}

static bool decode_file(Decoding *decoding) {
    Mapping mapping = {};
    uint8_t *small = read_small_file(decoding->path, &mapping.bytes);
    if (!small && !file_map(decoding->path, &mapping, decoding->error))
        return false;
    decoding->data = small ? small : mapping.data;
    decoding->bytes = mapping.bytes;
    bool ok = decode(decoding);
    if (small)
        free(small);
    else
        file_unmap(&mapping);
    return ok;
}

static bool read_image(Decoding *decoding) {
    Image *image = decoding->image;
    *image = (Image){};
    if (!decode_file(decoding) || !image_turn_upright(image, decoding->orientation, decoding->error)) {
        image_free(image);
        return false;
    }
    return true;
}

bool image_load(Image *image, const char *path, Size enough, Error *error) {
    return read_image(&(Decoding){.path = path, .enough = enough, .image = image, .error = error});
}

bool image_probe(Image *image, const char *path, Error *error) {
    return read_image(&(Decoding){.path = path, .header_only = true, .image = image, .error = error});
}

bool image_create(Image *image, int width, int height, int channels, Error *error) {
    *image = (Image){nullptr, width, height, channels, {width, height}};
    image->pixels = malloc(image_bytes(image));
    return image->pixels || FAIL(error, "not enough memory for an image of %dx%d", width, height);
}

void image_free(Image *image) {
    free(image->pixels);
    image->pixels = nullptr;
}
