/* Resizing, colour, rotation and the way into the net. */
#include "base/numbers.h"
#include "support/data_files.h"

#include <stdlib.h>

static void assert_near(double value, double expected, double tolerance) {
    if (!(fabs(value - expected) <= tolerance))
        FAIL_TEST("%g is not within %g of %g", value, tolerance, expected);
}

static void preprocess(const char *keys, Shape shape, const Image *picture, float *input) {
    Preprocessing preprocessing = preprocessing_of(keys, shape);
    Error error;
    assert_succeeds(preprocess_file(&preprocessing, write_pnm("picture.pnm", picture), input, &error), error);
}

/* The values are PyTorch's, from interpolate(mode="bilinear", antialias=True). */
static void stretching_matches_pytorch(void **) {
    static const double smaller[3 * 4] = {128.9, 161.8, 160.7, 129.2, 161.3, 140.0,
                                          138.7, 132.4, 161.5, 89.5,  132.1, 81.3};
    static const double mixed[2 * 13] = {83.8,  131.8, 177.6, 191.6, 144.9, 137.2, 187.7, 178.2, 146.7,
                                         104.8, 119.5, 140.7, 159.9, 177.4, 169.0, 153.2, 127.6, 88.9,
                                         87.8,  135.9, 140.3, 143.4, 138.9, 80.9,  87.3,  117.3};
    uint8_t pixels[7 * 9];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(37 * i * i + 11 * i);
    float input[COUNT_OF(mixed)];
    preprocess("resize=stretch", image_shape(1, 1, 3, 4), &(Image){pixels, 9, 7, 1, {}}, input);
    for (int i = 0; i < COUNT_OF(smaller); i++)
        assert_near(255 * input[i], smaller[i], 0.56);
    preprocess("resize=stretch", image_shape(1, 1, 2, 13), &(Image){pixels, 9, 7, 1, {}}, input);
    for (int i = 0; i < COUNT_OF(mixed); i++)
        assert_near(255 * input[i], mixed[i], 0.56);
}

static double triangle(int source, int size, int64_t scaled, int64_t position) {
    double scale = size / (double)scaled;
    return fmax(1 - fabs(source + 0.5 - ((double)position + 0.5) * scale) / fmax(scale, 1), 0);
}

static double placed_value(const Image *picture, Placement placement, int64_t x, int64_t y, int channel) {
    x -= placement.left, y -= placement.top;
    if (x < 0 || x >= placement.width || y < 0 || y >= placement.height)
        return 77;
    double sum = 0, total = 0;
    for (int row = 0; row < picture->height; row++)
        for (int column = 0; column < picture->width; column++) {
            double weight = triangle(row, picture->height, placement.height, y) *
                            triangle(column, picture->width, placement.width, x);
            sum += weight * picture->pixels[(row * picture->width + column) * picture->channels + channel];
            total += weight;
        }
    return sum / total;
}

static void any_placement_follows_the_formula(void **) {
    Random random = {1};
    for (int trial = 0; trial < 150; trial++) {
        int sizes[8], channels = trial % 2 ? 3 : 1 + trial % 7;
        for (int i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = 1 + (int)random_below(&random, 20);
        Image picture = noise_image(sizes[0], sizes[1], channels, (uint64_t)trial);
        Image canvas = noise_image(sizes[2], sizes[3], channels, 0);
        Placement placement = {sizes[4] / 2 - 5, sizes[5] / 2 - 5, sizes[6], sizes[7]};
        image_place(&picture, placement, 77, &canvas);
        for (int i = 0; i < (int)image_bytes(&canvas); i++) {
            int pixel = i / channels;
            assert_near(
                canvas.pixels[i],
                placed_value(&picture, placement, pixel % canvas.width, pixel / canvas.width, i % channels),
                0.501);
        }
        image_free(&picture);
        image_free(&canvas);
    }
}

static void crop_keeps_the_middle_and_letterbox_adds_grey(void **) {
    Image wide = {(uint8_t[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, 5, 2, 1, {}};
    float input[25];
    preprocess("", image_shape(1, 1, 2, 2), &wide, input);
    assert_memory_equal(input, ((float[]){2 / 255.F, 3 / 255.F, 7 / 255.F, 8 / 255.F}), 4 * sizeof(float));
    preprocess("resize=letterbox", image_shape(1, 1, 5, 5), &wide, input);
    for (int i = 0; i < 25; i++)
        assert_near(255 * input[i], i >= 5 && i < 15 ? i - 4 : 128, 1e-4);
}

static void slivers_and_single_pixels_fit(void **) {
    const Size sizes[] = {{1, 1}, {8000, 3}, {1, 4000}};
    const char *rules[] = {"resize=crop", "resize=stretch", "resize=letterbox"};
    for (int i = 0; i < 9; i++) {
        Image picture = noise_image(sizes[i / 3].width, sizes[i / 3].height, 1, 0);
        memset(picture.pixels, 51, image_bytes(&picture));
        float input[7 * 7];
        preprocess(rules[i % 3], image_shape(1, 1, 7, 7), &picture, input);
        assert_near(input[3 * 7 + 3], 0.2, 1e-6);
        image_free(&picture);
    }
}

static void channels_are_converted_and_standardised(void **) {
    float input[3 * 50];
    preprocess("", image_shape(1, 1, 1, 1), &(Image){(uint8_t[]){200, 100, 50}, 1, 1, 3, {}}, input);
    assert_near(255 * input[0], 0.299 * 200 + 0.587 * 100 + 0.114 * 50, 0.5);
    Image grey = noise_image(10, 5, 1, 5);
    preprocess("mean=0.1,0.2,0.3 std=0.25", image_shape(1, 3, 5, 10), &grey, input);
    for (int i = 0; i < COUNT_OF(input); i++) {
        int pixel = grey.pixels[i / 3];
        assert_near(input[i], (pixel / 255.0 - 0.1 * (1 + i % 3)) / 0.25, 1e-6);
    }
    image_free(&grey);
}

static void keys_and_pictures_that_do_not_suit_the_net_are_refused(void **) {
    Preprocessing preprocessing;
    Error error;
    assert_false(preprocessing_read(&preprocessing, net_keys("mean=1,2"), image_shape(1, 3, 2, 2), &error));
    assert_contains(error.message, "test.cfg:2: mean has 2 values");
    preprocessing = preprocessing_of("", image_shape(1, 5, 2, 2));
    float input[20];
    assert_false(preprocess_file(&preprocessing, write_flat("flat.pgm", 0), input, &error));
    assert_contains(error.message, "channels=5");
}

static bool preprocess_second(const char *path, const char *keys, Shape shape, float *input, Error *error) {
    Npy array;
    assert_succeeds(npy_open(&array, path, error), *error);
    Preprocessing preprocessing = preprocessing_of(keys, shape);
    bool ok = preprocess_array(&preprocessing, &array, 1, input, error);
    npy_close(&array);
    return ok;
}

static void arrays_in_either_axis_order_give_the_same_input(void **) {
    enum { PIXELS = 5 * 6, COUNT = 3 * PIXELS };
    float planar[2 * COUNT], packed[2 * COUNT], input[COUNT];
    uint8_t planar_bytes[2 * COUNT], packed_bytes[2 * COUNT];
    for (int i = 0; i < 2 * COUNT; i++) {
        int position = i / COUNT * COUNT + i % 3 * PIXELS + i % COUNT / 3;
        planar_bytes[position] = packed_bytes[i] = (uint8_t)i;
        planar[position] = packed[i] = (float)i / 255;
    }
    const char *paths[] = {
        write_array("a.npy", "<f4", "(2, 3, 5, 6)", planar, sizeof planar),
        write_array("b.npy", "<f4", "(2, 5, 6, 3)", packed, sizeof packed),
        write_array("c.npy", "<f4", "(2, 90)", planar, sizeof planar),
        write_array("d.npy", "|u1", "(2, 3, 5, 6)", planar_bytes, sizeof planar_bytes),
        write_array("e.npy", "|u1", "(2, 5, 6, 3)", packed_bytes, sizeof packed_bytes),
    };
    Error error;
    for (int i = 0; i < COUNT_OF(paths); i++) {
        const char *keys = i < 3 ? "mean=0.5" : ""; /* floats go in as they are */
        assert_succeeds(preprocess_second(paths[i], keys, image_shape(1, 3, 5, 6), input, &error), error);
        assert_memory_equal(input, packed + COUNT, sizeof input);
    }
    assert_false(preprocess_second(paths[0], "", image_shape(1, 3, 6, 5), input, &error));
    assert_contains(error.message, "(2, 3, 5, 6)");
    const char *holed = write_array("nan.npy", "<f4", "(2, 1)", (float[]){0, NAN}, 2 * sizeof(float));
    assert_false(preprocess_second(holed, "", (Shape){2, {1, 1}, false}, input, &error));
    assert_contains(error.message, "nan.npy[1]: the sample holds NaN");
}

/* The textbook conversion to HSV and back. */
static double changed_channel(const uint8_t *rgb, ColourChange change, int channel) {
    double red = rgb[0], green = rgb[1], blue = rgb[2];
    double value = fmax(red, fmax(green, blue)), chroma = value - fmin(red, fmin(green, blue));
    double hue = chroma == 0      ? 0
                 : value == red   ? (green - blue) / chroma
                 : value == green ? 2 + (blue - red) / chroma
                                  : 4 + (red - green) / chroma;
    double saturation = value == 0 ? 0 : chroma / value * change.saturation;
    hue = fmod(hue + 6.0 * change.hue + 12, 6);
    value *= change.exposure;
    double part = hue - floor(hue), p = value * (1 - saturation), q = value * (1 - saturation * part);
    double t = value * (1 - saturation * (1 - part));
    double sectors[6][3] = {{value, t, p}, {q, value, p}, {p, value, t},
                            {p, q, value}, {t, p, value}, {value, p, q}};
    return fmin(fmax(sectors[(int)hue][channel], 0), 255);
}

static void colour_changes_follow_hsv(void **) {
    const ColourChange changes[] = {{0.1F, 1.5F, 0.7F}, {-0.4F, 0.5F, 1.5F}, {1, 1, 1}, {0, 1, 1.2F}};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        Image before = noise_image(41, 19, 3, 6), after = noise_image(41, 19, 3, 6);
        memcpy(before.pixels, (uint8_t[]){0, 0, 0, 90, 90, 90, 255, 255, 0}, 9);
        memcpy(after.pixels, before.pixels, 9);
        image_change_colour(&after, changes[i]);
        for (int j = 0; j < (int)image_bytes(&after); j++)
            assert_near(after.pixels[j], changed_channel(before.pixels + j - j % 3, changes[i], j % 3), 0.52);
        image_free(&before);
        image_free(&after);
    }
}

static void rotation_turns_anticlockwise_and_interpolates(void **) {
    uint8_t ramp[9 * 9], turned[5 * 5];
    for (int i = 0; i < COUNT_OF(ramp); i++)
        ramp[i] = (uint8_t)(20 * (i % 9)); /* brighter to the right, which a quarter turn brings to the top */
    for (int degrees = -90; degrees <= 90; degrees += 30) {
        image_rotate(&(Image){ramp, 9, 9, 1, {}}, (float)degrees, &(Image){turned, 5, 5, 1, {}});
        for (int i = 0; i < COUNT_OF(turned); i++) {
            int right = i % 5 - 2, up = 2 - i / 5;
            assert_near(turned[i],
                        80 + 20 * (right * cos(degrees * M_PI / 180) + up * sin(degrees * M_PI / 180)), 0.6);
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stretching_matches_pytorch),
        cmocka_unit_test(any_placement_follows_the_formula),
        cmocka_unit_test(crop_keeps_the_middle_and_letterbox_adds_grey),
        cmocka_unit_test(slivers_and_single_pixels_fit),
        cmocka_unit_test(channels_are_converted_and_standardised),
        cmocka_unit_test(keys_and_pictures_that_do_not_suit_the_net_are_refused),
        cmocka_unit_test(arrays_in_either_axis_order_give_the_same_input),
        cmocka_unit_test(colour_changes_follow_hsv),
        cmocka_unit_test(rotation_turns_anticlockwise_and_interpolates),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
