/* JPEG, by libjpeg-turbo. */
#include "data/decoder.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive file is a pass over the whole picture. Encoders write about ten. */
enum { MAX_SCANS = 500 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Decoding *decoding;
} Reader;

static void give_up(j_common_ptr jpeg) {
    Reader *reader = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JWRN_JPEG_EOF)
        decoding_truncated(reader->decoding);
    else
        decoding_failed(reader->decoding, message);
    longjmp(reader->escape, 1);
}

/* libjpeg only warns when it makes up pixels, so every warning is fatal but those that leave them intact. */
static void judge_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless)
        give_up(jpeg);
}

static void limit_scans(j_common_ptr jpeg) {
    Reader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number > MAX_SCANS) {
        decoding_failed(reader->decoding, "it has too many scans");
        longjmp(reader->escape, 1);
    }
}

static void find_orientation(Decoding *decoding, jpeg_saved_marker_ptr marker) {
    while (marker && !(marker->data_length > 4 && memcmp(marker->data, "Exif", 4) == 0))
        marker = marker->next;
    if (marker)
        decoding_read_exif(decoding, marker->data, marker->data_length);
}

/* libjpeg's own reduction is a poor filter, so a factor of at least 1.5 is left to the resampler. */
static unsigned choose_reduction(const Decoding *decoding) {
    bool sideways = decoding->orientation >= 5 && decoding->orientation <= 8;
    double width = 1.5 * (sideways ? decoding->enough.height : decoding->enough.width);
    double height = 1.5 * (sideways ? decoding->enough.width : decoding->enough.height);
    unsigned reduction = width > 0 ? 8 : 1;
    while (reduction > 1 &&
           (decoding->image->width < width * reduction || decoding->image->height < height * reduction))
        reduction /= 2;
    return reduction;
}

/* Adobe's files store 255 - ink. */
static void convert_inks(const uint8_t *inks, bool inverted, int width, uint8_t *rgb) {
    int flip = inverted ? 0 : 255;
    for (int x = 0; x < width; x++, inks += 4)
        for (int channel = 0; channel < 3; channel++)
            *rgb++ = (uint8_t)(((inks[channel] ^ flip) * (inks[3] ^ flip) + 127) / 255);
}

static void read_rows(j_decompress_ptr jpeg, const Image *image) {
    JSAMPARRAY inks = nullptr;
    if (jpeg->out_color_space == JCS_CMYK)
        inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = image->pixels + (size_t)jpeg->output_scanline * image->width * image->channels;
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks)
            convert_inks(inks[0], jpeg->saw_Adobe_marker, image->width, row);
    }
}

static bool read_picture(Reader *reader) {
    Decoding *decoding = reader->decoding;
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, decoding->data, decoding->bytes);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    find_orientation(decoding, jpeg->marker_list);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return decoding_failed(decoding, "its colour space is unknown");
    if (!decoding_declare(decoding, jpeg->image_width, jpeg->image_height, jpeg->num_components == 1 ? 1 : 3))
        return false;
    if (decoding->header_only)
        return true;
    jpeg->scale_num = 1;
    jpeg->scale_denom = choose_reduction(decoding);
    jpeg_start_decompress(jpeg);
    decoding->image->width = (int)jpeg->output_width;
    decoding->image->height = (int)jpeg->output_height;
    if (!decoding_allocate(decoding))
        return false;
    read_rows(jpeg, decoding->image);
    /* Zeros decode as valid pixels, so only the missing end marker shows that a copy was interrupted. */
    return jpeg_finish_decompress(jpeg);
}

static bool try_to_read(Reader *reader) {
    if (setjmp(reader->escape))
        return false;
    return read_picture(reader);
}

bool decode_jpeg(Decoding *decoding) {
    Reader reader = {.decoding = decoding, .progress.progress_monitor = limit_scans};
    reader.jpeg.client_data = &reader;
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = give_up;
    reader.errors.emit_message = judge_message;
    bool ok = try_to_read(&reader);
    jpeg_destroy_decompress(&reader.jpeg);
    return ok;
}
