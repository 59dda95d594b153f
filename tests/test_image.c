/* Decoding: files made here by each format's own encoder, and the shared awkward and broken ones. */
#include "base/memory.h"
#include "base/numbers.h"
#include "support/data_files.h"

#include <stb_image_write.h>
#include <stdlib.h>
#include <tiffio.h>
#include <webp/encode.h>

static Image load(const char *path, Size enough) {
    Image image;
    Error error;
    assert_succeeds(image_load(&image, path, enough, &error), error);
    return image;
}

static void assert_loads_as(const char *path, const Image *expected) {
    Image image = load(path, (Size){}), header;
    Error error;
    assert_succeeds(image_probe(&header, path, &error), error);
    for (const Image *read = &image; read; read = read == &image ? &header : nullptr) {
        assert_int_equal(read->width, expected->width);
        assert_int_equal(read->height, expected->height);
        assert_int_equal(read->channels, expected->channels);
    }
    assert_memory_equal(image.pixels, expected->pixels, image_bytes(expected));
    image_free(&image);
}

static void assert_refused(const char *path, const char *reason) {
    Image image;
    Error error;
    if (image_load(&image, path, (Size){}, &error))
        FAIL_TEST("%s was accepted", path);
    assert_contains(error.message, path);
    assert_contains(error.message, reason);
}

static void write_tiff(const char *path, const Image *image, int orientation) {
    TIFF *tiff = TIFFOpen(path, "w");
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, image->width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, image->height);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, image->channels);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ORIENTATION, orientation);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, image->channels == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    if (image->channels == 4)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_UNASSALPHA});
    TIFFWriteEncodedStrip(tiff, 0, image->pixels, (tmsize_t)image_bytes(image));
    TIFFClose(tiff);
}

/* Every one is called .jpg, whatever it is. */
static const char *write_format(const char *format, const Image *image) {
    const char *path = scratch_path("%s.jpg", format);
    int width = image->width, height = image->height, channels = image->channels;
    uint8_t *webp = nullptr;
    if (strcmp(format, "png") == 0)
        stbi_write_png(path, width, height, channels, image->pixels, 0);
    else if (strcmp(format, "bmp") == 0)
        stbi_write_bmp(path, width, height, channels, image->pixels);
    else if (strcmp(format, "jpeg") == 0)
        stbi_write_jpg(path, width, height, channels, image->pixels, 95);
    else if (strcmp(format, "tiff") == 0)
        write_tiff(path, image, ORIENTATION_TOPLEFT);
    else if (strcmp(format, "ppm") == 0)
        write_pnm("ppm.jpg", image);
    else {
        size_t bytes = WebPEncodeLosslessRGB(image->pixels, width, height, 3 * width, &webp);
        scratch_bytes("webp.jpg", webp, bytes);
        WebPFree(webp);
    }
    return path;
}

static void lossless_formats_give_their_bytes_back(void **) {
    const char *formats[] = {"png", "tiff", "ppm", "bmp", "webp"};
    Image colour = noise_image(13, 7, 3, 1), grey = noise_image(13, 7, 1, 2);
    for (int i = 0; i < COUNT_OF(formats); i++) {
        assert_loads_as(write_format(formats[i], &colour), &colour);
        if (i < 3)
            assert_loads_as(write_format(formats[i], &grey), &grey);
    }
    image_free(&colour);
    image_free(&grey);
}

static void alpha_is_dropped_and_the_colour_kept(void **) {
    Image rgba = {(uint8_t[]){10, 20, 30, 0, 200, 100, 50, 128}, 2, 1, 4, {}};
    Image rgb = {(uint8_t[]){10, 20, 30, 200, 100, 50}, 2, 1, 3, {}};
    assert_loads_as(write_format("png", &rgba), &rgb);
    assert_loads_as(write_format("tiff", &rgba), &rgb);
    /* One pixel of palette entry 0, which an extension declares transparent. */
    static const char gif[] =
        "GIF89a\1\0\1\0\x80\0\0\x0a\x14\x1e\0\0\0!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;";
    rgb.width = 1;
    assert_loads_as(scratch_bytes("clear.gif", gif, sizeof gif - 1), &rgb);
}

static void all_eight_orientations_come_upright(void **) {
    static uint8_t upright[8][6] = {{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                    {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                    {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
    for (int i = 0; i < 8; i++) {
        write_tiff(scratch_path("turned.tif"), &(Image){upright[0], 3, 2, 1, {}}, i + 1);
        assert_loads_as(scratch_path("turned.tif"),
                        &(Image){upright[i], i < 4 ? 3 : 2, i < 4 ? 2 : 3, 1, {}});
    }
}

static void a_pgm_is_scaled_by_its_own_maximum(void **) {
    static const char pgm[] = "P5 # twelve bits\n3 1\n4095\n\x00\x00\x08\x00\x0f\xff";
    assert_loads_as(scratch_bytes("deep.pgm", pgm, sizeof pgm - 1),
                    &(Image){(uint8_t[]){0, 128, 255}, 3, 1, 1, {}});
}

static void a_large_jpeg_is_reduced_but_stays_large_enough(void **) {
    Image picture = noise_image(401, 200, 3, 3);
    const char *path = write_format("jpeg", &picture);
    const int cases[][2] = {{0, 401}, {100, 401}, {64, 201}, {32, 101}, {4, 51}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Image image = load(path, (Size){cases[i][0], cases[i][0]});
        assert_int_equal(image.width, cases[i][1]);
        assert_int_equal(image.original.width, 401);
        image_free(&image);
    }
    image_free(&picture);
}

static void a_file_cut_short_anywhere_is_refused(void **) {
    const char *formats[] = {"jpeg", "png", "tiff", "ppm", "bmp", "webp"};
    Image picture = noise_image(12, 9, 3, 4);
    for (int i = 0; i < COUNT_OF(formats); i++) {
        Mapping whole;
        Error error;
        assert_succeeds(file_map(write_format(formats[i], &picture), &whole, &error), error);
        for (size_t bytes = 0; bytes < whole.bytes * 8 / 10; bytes += 7)
            assert_refused(scratch_bytes("cut", whole.data, bytes), "");
        file_unmap(&whole);
    }
    image_free(&picture);
}

static void what_is_no_image_is_refused_by_name(void **) {
    assert_refused(scratch_text("empty.png", ""), "empty");
    assert_refused(scratch_text("page.png", "\n<!DOCTYPE html>"), "HTML");
    assert_refused(scratch_text("vast.ppm", "P6 20000 20000 255\n"), "20000x20000");
    assert_refused(scratch_bytes("photo.jpg",
                                 "\0\0\0\x18"
                                 "ftypheic",
                                 12),
                   "HEIC is not supported");
    assert_refused(scratch_path("absent.jpg"), "No such file");
}

static void assert_matches_expected(const char *path) {
    const char *name = strrchr(path, '/') + 1;
    char *expected_path =
        format_text("%s/%.*s.ppm", shared_path("inputs/expected"), (int)(strrchr(name, '.') - name), name);
    Image image = load(path, (Size){}), expected = load(expected_path, (Size){});
    Error error;
    assert_succeeds(image_convert_channels(&image, 3, &error), error);
    if (image.width != expected.width || image.height != expected.height)
        FAIL_TEST("%s is %dx%d", name, image.width, image.height);
    int worst = 0;
    size_t total = 0;
    for (size_t i = 0; i < image_bytes(&image); i++) {
        worst = MAX(worst, abs(image.pixels[i] - expected.pixels[i]));
        total += (size_t)abs(image.pixels[i] - expected.pixels[i]);
    }
    bool lossy = (strcasestr(name, ".jp") && !strstr(name, "png_named")) || strstr(name, "jpeg_") ||
                 strstr(name, "lossy");
    if (worst > (lossy ? 8 : strstr(name, "16") != nullptr) || total > image_bytes(&image))
        FAIL_TEST("%s is off by up to %d, and by %zu in all", name, worst, total);
    image_free(&image);
    image_free(&expected);
    free(expected_path);
}

static void awkward_shared_images_match(void **) {
    Names paths = {};
    Error error;
    assert_succeeds(folder_find_images(shared_path("inputs/images"), &paths, &error), error);
    assert_int_equal(paths.count, 60);
    for (int i = 0; i < paths.count; i++)
        assert_matches_expected(paths.items[i]);
    names_free(&paths);
}

static void broken_shared_images_are_refused(void **) {
    static const char *const cases[][2] = {
        {"truncated.jpg", "is truncated"},
        {"truncated_progressive.jpg", "is truncated"},
        {"truncated_header.jpg", "is truncated"},
        {"zero_filled_tail.jpg", "damaged"},
        {"truncated.png", "is truncated"},
        {"truncated.bmp", "is truncated"},
        {"truncated.gif", "is truncated"},
        {"truncated.ppm", "is truncated"},
        {"bad_checksum.png", "damaged"},
        {"zero_bytes.jpg", "empty"},
        {"html_page.jpg", "HTML"},
        {"lfs_pointer.jpg", "Git LFS"},
        {"apple_double.jpg", "not an image"},
        {"claims_60000x60000.png", "large: 60000x60000"},
        {"claims_20000x20000.jpg", "large: 20000x20000"},
        {"unsupported.heic", "HEIC"},
        {"heic_named_jpg.jpg", "HEIC"},
    };
    const char *folder = shared_path("inputs/broken");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *path = path_join(folder, cases[i][0]);
        assert_refused(path, cases[i][1]);
        free(path);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lossless_formats_give_their_bytes_back),
        cmocka_unit_test(alpha_is_dropped_and_the_colour_kept),
        cmocka_unit_test(all_eight_orientations_come_upright),
        cmocka_unit_test(a_pgm_is_scaled_by_its_own_maximum),
        cmocka_unit_test(a_large_jpeg_is_reduced_but_stays_large_enough),
        cmocka_unit_test(a_file_cut_short_anywhere_is_refused),
        cmocka_unit_test(what_is_no_image_is_refused_by_name),
        cmocka_unit_test(awkward_shared_images_match),
        cmocka_unit_test(broken_shared_images_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
