/* The first frame of a GIF, by giflib, which unlike stb_image keeps the colour of transparent pixels. */
#include "data/decoder.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <gif_lib.h>
#include <stdlib.h>
#include <string.h>

static int read_bytes(GifFileType *gif, GifByteType *bytes, int count) {
    return (int)decoding_read(gif->UserData, bytes, (size_t)count);
}

static bool fail(Decoding *decoding, int code) {
    const char *reason = GifErrorString(code);
    if (code == D_GIF_ERR_READ_FAILED)
        return decoding_truncated(decoding);
    return decoding_failed(decoding, reason ? reason : "it has no picture");
}

static bool find_first_frame(GifFileType *gif) {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &record) && record == EXTENSION_RECORD_TYPE) {
        int code = 0;
        GifByteType *block = nullptr;
        bool ok = DGifGetExtension(gif, &code, &block);
        while (ok && block)
            ok = DGifGetExtensionNext(gif, &block);
        if (!ok)
            return false;
    }
    return record == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif);
}

static bool read_row(GifFileType *gif, const ColorMapObject *palette, uint8_t *indices, uint8_t *rgb) {
    if (!DGifGetLine(gif, indices, gif->Image.Width))
        return false;
    for (int x = 0; x < gif->Image.Width; x++, rgb += 3)
        if (indices[x] < palette->ColorCount)
            memcpy(rgb, &palette->Colors[indices[x]], 3);
    return true;
}

static bool read_frame(GifFileType *gif, const ColorMapObject *palette, const Image *image) {
    static const Range passes[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}}; /* first row and step, if interlaced */
    const GifImageDesc *frame = &gif->Image;
    uint8_t *indices = allocate((size_t)frame->Width, 1);
    memset(image->pixels, 0, image_bytes(image));
    bool ok = true;
    for (int pass = 0; pass < (frame->Interlace ? COUNT_OF(passes) : 1); pass++) {
        int64_t step = frame->Interlace ? passes[pass].count : 1;
        for (int64_t y = passes[pass].first; ok && y < frame->Height; y += step)
            ok = read_row(gif, palette, indices,
                          image->pixels + 3 * ((frame->Top + y) * image->width + frame->Left));
    }
    free(indices);
    return ok;
}

static bool read_picture(Decoding *decoding, GifFileType *gif) {
    if (!find_first_frame(gif))
        return fail(decoding, gif->Error);
    const GifImageDesc *frame = &gif->Image;
    const ColorMapObject *palette = frame->ColorMap ? frame->ColorMap : gif->SColorMap;
    if (!palette || frame->Width < 1 || frame->Height < 1)
        return decoding_failed(decoding, "it has no palette or no pixels");
    if (!decoding_declare(decoding, MAX(gif->SWidth, frame->Left + frame->Width),
                          MAX(gif->SHeight, frame->Top + frame->Height), 3))
        return false;
    return decoding->header_only ||
           (decoding_allocate(decoding) &&
            (read_frame(gif, palette, decoding->image) || fail(decoding, gif->Error)));
}

bool decode_gif(Decoding *decoding) {
    int code = 0;
    GifFileType *gif = DGifOpen(decoding, read_bytes, &code);
    if (!gif)
        return fail(decoding, code);
    bool ok = read_picture(decoding, gif);
    DGifCloseFile(gif, &code);
    return ok;
}
