/* Batches: their order, their augmentation, and what happens to unreadable samples. */
#include "base/memory.h"
#include "base/numbers.h"
#include "data/source.h"
#include "support/data_files.h"

#include <stdlib.h>

enum { MAX_ROWS = 256, MAX_VALUES = 3 * 8 * 8 };

typedef struct {
    Dataset *dataset;
    Pool *pool;
    Loader *loader;
    Batch batch;
    int values; /* in one sample */
    Error error;
} Rig;

typedef enum { TRAIN, VALIDATE, EVALUATE } Purpose;

/* The loader is null if it was refused. */
static Rig rig_open(const char *name, Shape shape, const char *keys, Purpose purpose, int threads) {
    Rig rig = {.dataset = open_scratch_dataset(name), .values = (int)shape_count(shape)};
    rig.pool = pool_create(threads, &rig.error);
    rig.batch = (Batch){allocate(MAX_ROWS, sizeof(float[MAX_VALUES])), allocate(MAX_ROWS, sizeof(float[2])),
                        allocate(MAX_ROWS, sizeof(int)), 0, 0};
    LoaderSetup setup = {rig.dataset, SPLIT_TRAIN, preprocessing_of(keys, shape), .pool = rig.pool};
    Augmentation augmentation;
    assert_succeeds(options_read(net_keys(keys), data_options, &setup.settings, &rig.error), rig.error);
    if (augmentation_read(&augmentation, net_keys(keys), &setup.preprocessing, &rig.error))
        rig.loader = purpose == TRAIN ? loader_for_training(&setup, &augmentation, &rig.error)
                                      : loader_for_evaluation(&setup, purpose == VALIDATE, &rig.error);
    return rig;
}

static void rig_close(Rig *rig) {
    loader_destroy(rig->loader);
    pool_destroy(rig->pool);
    dataset_close(rig->dataset);
    free(rig->batch.inputs);
    free(rig->batch.targets);
    free(rig->batch.samples);
}

static bool try_fill(Rig *rig, int64_t position, int size) {
    assert_succeeds(rig->loader, rig->error);
    rig->batch.size = size;
    return loader_fill(rig->loader, position, &rig->batch, &rig->error);
}

static void fill(Rig *rig, int64_t position, int size) {
    assert_succeeds(try_fill(rig, position, size), rig->error);
}

static const float *row_of(const Rig *rig, int row) {
    return rig->batch.inputs + (ptrdiff_t)row * rig->values;
}

/* Sample i is flat with the value i, and the first half is class 0. Those in `broken` are empty files. */
static void write_counting_set(const char *root, int count, uint64_t broken) {
    for (int i = 0; i < count; i++) {
        char *name = format_text("%s/%d/%02d.png", root, i >= count / 2, i);
        if (broken >> i & 1)
            scratch_text(name, "");
        else
            write_flat(name, i);
        free(name);
    }
}

static void assert_rows_are_their_samples(const Rig *rig) {
    for (int row = 0; row < rig->batch.count; row++) {
        int sample = rig->batch.samples[row], label = rig->dataset->splits[SPLIT_TRAIN].samples[sample].label;
        assert_int_equal(lroundf(255 * row_of(rig, row)[0]), sample);
        assert_true(rig->batch.targets[2 * row + label] == 1 && rig->batch.targets[2 * row + 1 - label] == 0);
    }
}

static void every_epoch_is_a_fresh_permutation(void **) {
    write_counting_set("counting", 20, 0);
    Rig rig = rig_open("counting", image_shape(1, 1, 2, 2), "", TRAIN, 2);
    fill(&rig, 0, 60);
    assert_int_equal(rig.batch.count, 60);
    assert_rows_are_their_samples(&rig);
    int seen[3] = {};
    for (int row = 0; row < 60; row++)
        seen[row / 20] |= 1 << rig.batch.samples[row];
    assert_memory_equal(seen, ((int[]){0xfffff, 0xfffff, 0xfffff}), sizeof seen);
    assert_memory_not_equal(rig.batch.samples, rig.batch.samples + 20, sizeof(int[20]));
    rig_close(&rig);

    rig = rig_open("counting", image_shape(1, 1, 2, 2), "shuffle=0", TRAIN, 1);
    fill(&rig, 38, 4);
    assert_memory_equal(rig.batch.samples, ((int[]){18, 19, 0, 1}), sizeof(int[4]));
    rig_close(&rig);
}

static void write_noise_set() {
    for (int i = 0; i < 12; i++) {
        Image picture = noise_image(5 + 7 * i, 60 - 4 * i, i % 3 ? 3 : 1, (uint64_t)i);
        char *name = format_text("noise/%d/%02d.ppm", i % 2, i);
        write_pnm(name, &picture);
        free(name);
        image_free(&picture);
    }
}

static void bytes_depend_on_seed_and_position_alone(void **) {
    write_noise_set();
    scratch_text("noise/1/broken.png", "");
    const char *recipes[] = {"min_crop=8 max_crop=14 aspect=.75 angle=20 hue=.1 saturation=1.5 exposure=1.5 "
                             "mixup=1 cutmix=1 mosaic=1",
                             "resize=letterbox flip=1 shift=2 cutout=3 exposure=2 mean=.5"};
    const char *variants[] = {"cache_mib=0", "cache_mib=1", "seed=1"};
    for (int i = 0; i < COUNT_OF(recipes) * COUNT_OF(variants); i++) {
        char *keys = format_text("%s %s", recipes[i / 3], variants[i % 3]);
        Rig whole = rig_open("noise", image_shape(1, 3, 8, 8), recipes[i / 3], TRAIN, 1);
        Rig resumed = rig_open("noise", image_shape(1, 3, 8, 8), keys, TRAIN, 3);
        fill(&whole, 0, 250);
        fill(&resumed, 50, 200);
        bool same = memcmp((const void *)row_of(&whole, 50), (const void *)row_of(&resumed, 0),
                           sizeof(float[200][MAX_VALUES])) == 0;
        assert_int_equal(same, i % 3 != 2);
        if (same)
            assert_memory_equal(whole.batch.targets + 100, resumed.batch.targets, sizeof(float[200][2]));
        rig_close(&whole);
        rig_close(&resumed);
        free(keys);
    }
    remove(scratch_path("noise/1/broken.png"));
}

static void evaluation_gives_what_prediction_gives(void **) {
    write_noise_set();
    const char *keys = "mean=.4,.5,.6 std=.2 flip=1 shift=2";
    Preprocessing preprocessing = preprocessing_of(keys, image_shape(1, 3, 8, 8));
    Rig rig = rig_open("noise", preprocessing.input, keys, EVALUATE, 2);
    for (int pass = 0; pass < 2; pass++) { /* the second comes from the cache */
        fill(&rig, 5, 10);
        assert_int_equal(rig.batch.count, 7);
        for (int row = 0; row < 7; row++) {
            float expected[MAX_VALUES];
            const char *path = rig.dataset->sources[SPLIT_TRAIN]->files.items[5 + row];
            assert_succeeds(preprocess_file(&preprocessing, path, expected, &rig.error), rig.error);
            assert_memory_equal(row_of(&rig, row), expected, sizeof expected);
        }
    }
    rig_close(&rig);
}

static void a_cached_picture_is_not_read_again(void **) {
    for (int cached = 0; cached < 2; cached++) {
        write_counting_set("vanishing", 4, 0);
        Rig rig = rig_open("vanishing", image_shape(1, 1, 2, 2), cached ? "" : "cache_mib=0", EVALUATE, 1);
        fill(&rig, 0, 4);
        write_counting_set("vanishing", 4, 1);
        assert_int_equal(try_fill(&rig, 0, 4), cached);
        rig_close(&rig);
    }
}

static void training_replaces_an_unreadable_sample_and_says_so_once(void **) {
    write_counting_set("one_bad", 10, 1 << 3);
    Rig rig = rig_open("one_bad", image_shape(1, 1, 2, 2), "", TRAIN, 2);
    record_notices();
    for (int position = 0; position < 60; position += 20) {
        fill(&rig, position, 20);
        assert_int_equal(rig.batch.count, 20);
        assert_rows_are_their_samples(&rig);
    }
    assert_contains(recorded_notices(), "03.png: the file is empty");
    assert_null(strstr(strstr(recorded_notices(), "03.png") + 1, "03.png"));
    rig_close(&rig);
}

static void many_unreadable_samples_stop_training(void **) {
    const uint64_t masks[] = {0xf, UINT64_MAX};
    for (int i = 0; i < COUNT_OF(masks); i++) {
        write_counting_set("many_bad", 10, masks[i]);
        Rig rig = rig_open("many_bad", image_shape(1, 1, 2, 2), "", TRAIN, 2);
        assert_false(try_fill(&rig, 0, 10));
        assert_contains(rig.error.message, "too many unreadable");
        rig_close(&rig);
    }
}

static void evaluation_never_passes_over_a_sample_in_silence(void **) {
    write_counting_set("two_bad", 6, 1 << 1 | 1 << 2);
    Rig rig = rig_open("two_bad", image_shape(1, 1, 2, 2), "", EVALUATE, 2);
    assert_false(try_fill(&rig, 0, 5));
    assert_contains(rig.error.message, "01.png: the file is empty");
    rig_close(&rig);

    rig = rig_open("two_bad", image_shape(1, 1, 2, 2), "", VALIDATE, 2);
    record_notices();
    fill(&rig, 0, 5);
    assert_int_equal(rig.batch.count, 3);
    assert_memory_equal(rig.batch.samples, ((int[]){0, 3, 4}), sizeof(int[3]));
    assert_rows_are_their_samples(&rig);
    assert_contains(recorded_notices(), "02.png");
    rig_close(&rig);
}

enum { HEIGHT = 4, WIDTH = 5 };

/* Two copies of a float image whose values count up from 1, in stored order. */
static Rig fill_from_grid(int channels, const char *keys) {
    float values[2 * 3 * HEIGHT * WIDTH];
    int count = channels * HEIGHT * WIDTH;
    for (int i = 0; i < 2 * count; i++) {
        int pixel = i % (HEIGHT * WIDTH), channel = i % count / (HEIGHT * WIDTH);
        values[i] = (float)(1 + pixel * channels + channel);
    }
    char *shape = format_text("(2, %d, %d, %d)", channels, HEIGHT, WIDTH);
    write_array("grid/x.npy", "<f4", shape, values, 2 * (size_t)count * sizeof(float));
    write_array("grid/y.npy", "|u1", "(2,)", "\0\1", 2);
    free(shape);
    Rig rig = rig_open("grid", image_shape(1, channels, HEIGHT, WIDTH), keys, TRAIN, 1);
    fill(&rig, 0, MAX_ROWS);
    return rig;
}

static int reflected(int position, int size) {
    return size - 1 - abs(size - 1 - abs(position));
}

static bool is_moved_grid(const float *values, int channels, bool reflect, int move) {
    int across = move % 3 - 1, down = move / 3 % 3 - 1, flip = move / 9;
    for (int i = 0; i < channels * HEIGHT * WIDTH; i++) {
        int x = i / channels % WIDTH - across, y = i / channels / WIDTH - down;
        int source_x = reflected(x, WIDTH), source_y = reflected(y, HEIGHT);
        int value =
            1 + (source_y * WIDTH + (flip ? WIDTH - 1 - source_x : source_x)) * channels + i % channels;
        if (values[i] != (float)(reflect || (x == source_x && y == source_y) ? value : 0))
            return false;
    }
    return true;
}

static void flip_and_shift_give_every_move_and_nothing_else(void **) {
    for (int trial = 0; trial < 6; trial++) {
        int channels = 1 + trial / 2, seen = 0;
        Rig rig = fill_from_grid(channels, trial % 2 ? "flip=1 shift=1 reflect=1" : "flip=1 shift=1");
        for (int row = 0; row < MAX_ROWS; row++) {
            int move = 0;
            while (move < 18 && !is_moved_grid(row_of(&rig, row), channels, trial % 2, move))
                move++;
            seen |= 1 << move;
        }
        assert_int_equal(seen, (1 << 18) - 1);
        rig_close(&rig);
    }
}

static void a_sample_is_mirrored_in_every_other_epoch(void **) {
    Rig rig = fill_from_grid(1, "flip=1");
    for (int first = 0; first + 4 <= MAX_ROWS; first += 2) { /* two epochs of the two samples */
        int mirrored = 0;
        for (int row = first; row < first + 4; row++)
            mirrored += row_of(&rig, row)[0] == WIDTH;
        assert_int_equal(mirrored, 2);
    }
    rig_close(&rig);
}

static void cutout_zeroes_a_square_that_may_hang_over_an_edge(void **) {
    Rig rig = fill_from_grid(1, "cutout=3");
    int areas = 0;
    for (int row = 0; row < MAX_ROWS; row++) {
        int zeros = 0;
        for (int i = 0; i < rig.values; i++) {
            zeros += row_of(&rig, row)[i] == 0;
            assert_true(row_of(&rig, row)[i] == 0 || row_of(&rig, row)[i] == (float)(i + 1));
        }
        areas |= 1 << zeros;
    }
    assert_int_equal(areas, 1 << 4 | 1 << 6 | 1 << 9);
    rig_close(&rig);
}

static void mixup_blends_inputs_and_targets_alike(void **) {
    write_array("mix/x.npy", "<f4", "(2, 1)", (float[]){0, 1}, sizeof(float[2]));
    write_array("mix/y.npy", "|u1", "(2,)", "\0\1", 2);
    Rig rig = rig_open("mix", (Shape){2, {1, 1}, false}, "mixup=1", TRAIN, 1);
    fill(&rig, 0, MAX_ROWS);
    double partner_total = 0;
    for (int row = 0; row < MAX_ROWS; row++) {
        const float *target = rig.batch.targets + (ptrdiff_t)2 * row;
        assert_float_equal(row_of(&rig, row)[0], target[1], 1e-6);
        assert_float_equal(target[0] + target[1], 1, 1e-6);
        partner_total += target[1 - rig.batch.samples[row]];
    }
    /* Half of the partners are of the other class, and the lesser of two uniform shares averages a quarter.
     */
    assert_true(fabs(partner_total / MAX_ROWS - 0.125) < 0.03);
    rig_close(&rig);
}

/* Red counts columns and green rows, so a crop's corners tell where it was taken and at what scale. */
static void write_ramp_set() {
    Image ramp = noise_image(128, 64, 3, 0);
    for (size_t i = 0; i < image_bytes(&ramp); i++)
        ramp.pixels[i] = (uint8_t)(i % 3 == 0 ? i / 3 % 128 * 2 : i % 3 == 1 ? i / 3 / 128 * 2 : 255);
    write_pnm("ramp/a/1.ppm", &ramp);
    write_pnm("ramp/b/1.ppm", &ramp);
    image_free(&ramp);
}

static void crops_span_their_sizes_and_stay_inside_the_picture(void **) {
    write_ramp_set();
    Rig rig = rig_open("ramp", image_shape(1, 3, 8, 8), "max_crop=16", TRAIN, 1);
    fill(&rig, 0, MAX_ROWS);
    float least = INFINITY, most = 0, leftmost = 1, rightmost = 0;
    for (int row = 0; row < MAX_ROWS; row++) {
        const float (*pixels)[8][3] = (const void *)row_of(&rig, row);
        float across = pixels[1][6][0] - pixels[1][1][0], down = pixels[6][1][1] - pixels[1][1][1];
        assert_float_equal(across, down, 0.012);
        assert_true(pixels[0][0][2] == 1 && pixels[7][7][2] == 1);
        float short_side = 5 * 128 / (255 * down);
        least = fminf(least, short_side), most = fmaxf(most, short_side);
        leftmost = fminf(leftmost, pixels[0][0][0]), rightmost = fmaxf(rightmost, pixels[0][7][0]);
    }
    assert_float_equal(least, 8, 0.3);
    assert_float_equal(most, 16, 0.6);
    assert_true(leftmost < 0.04 && rightmost > 0.96);
    rig_close(&rig);
}

static void assert_described(const char *keys, int channels, const char *expected) {
    Preprocessing preprocessing = preprocessing_of("", image_shape(1, channels, 8, 8));
    Augmentation augmentation;
    Error error;
    assert_succeeds(augmentation_read(&augmentation, net_keys(keys), &preprocessing, &error), error);
    char *text = augmentation_text(&augmentation);
    assert_string_equal(text, expected);
    free(text);
}

static void the_description_says_what_takes_effect(void **) {
    assert_described("", 3, "none");
    assert_described("max_crop=12 saturation=.5 flip=1", 3,
                     "crop from a short side of 8 to 12 px, saturation x0.50 to 2.00, flip");
    assert_described("hue=.1 saturation=2 shift=2", 1, "shift up to 2 px");
}

static void impossible_requests_are_refused(void **) {
    write_array("floats/x.npy", "<f4", "(2, 2, 2)", (float[8]){}, sizeof(float[8]));
    write_array("floats/y.npy", "|u1", "(2,)", "\0\1", 2);
    write_flat("lonely/cat/1.png", 0);
    static const char *const cases[][3] = {
        {"floats", "min_crop=4 max_crop=3", "test.cfg:2: min_crop=4 is more than"},
        {"floats", "shift=2", "out of sight"},
        {"floats", "angle=10", "only uint8 pictures"},
        {"lonely", "", "only the class 'cat'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Rig rig = rig_open(cases[i][0], image_shape(1, 1, 2, 2), cases[i][1], TRAIN, 1);
        assert_null(rig.loader);
        assert_contains(rig.error.message, cases[i][2]);
        rig_close(&rig);
    }
}

static void validation_needs_a_readable_sample(void **) {
    write_counting_set("all_bad", 4, 0xf);
    Rig rig = rig_open("all_bad", image_shape(1, 1, 2, 2), "", VALIDATE, 2);
    assert_false(try_fill(&rig, 0, 4));
    assert_contains(rig.error.message, "4 so far of 4");
    rig_close(&rig);
}

static void aspect_distorts_both_ways_and_leaves_no_bars(void **) {
    write_ramp_set();
    static const char *const recipes[] = {"aspect=3", "aspect=3 max_crop=8"};
    for (int i = 0; i < COUNT_OF(recipes); i++) {
        Rig rig = rig_open("ramp", image_shape(1, 3, 8, 8), recipes[i], TRAIN, 1);
        fill(&rig, 0, MAX_ROWS);
        float least = INFINITY, most = 0;
        for (int row = 0; row < MAX_ROWS; row++) {
            const float (*pixels)[8][3] = (const void *)row_of(&rig, row);
            assert_true(pixels[0][0][2] == 1 && pixels[7][7][2] == 1);
            float ratio = (pixels[1][6][0] - pixels[1][1][0]) / (pixels[6][1][1] - pixels[1][1][1]);
            least = fminf(least, ratio), most = fmaxf(most, ratio);
        }
        assert_float_equal(1 / least, 3, 0.4);
        assert_float_equal(most, 3, 0.4);
        rig_close(&rig);
    }
}

static void mixed_targets_follow_the_pixels(void **) {
    write_flat("shades/black/0.pgm", 0);
    write_flat("shades/white/0.pgm", 255);
    /* A patch shows when its sample is of the other class: one in two for cutmix, and 7 in 8 for mosaic. */
    static const struct {
        const char *keys;
        float mixed;
    } cases[] = {{"cutmix=1", 1 / 4.0F},
                 {"mosaic=1", 7 / 16.0F},
                 {"cutmix=1 mosaic=1", 11 / 32.0F},
                 {"mosaic=1 mixup=1", 23 / 32.0F}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Rig rig = rig_open("shades", image_shape(1, 3, 6, 10), cases[i].keys, TRAIN, 2);
        fill(&rig, 0, MAX_ROWS);
        float mixed = 0;
        for (int row = 0; row < MAX_ROWS; row++) {
            const float *target = rig.batch.targets + (ptrdiff_t)2 * row;
            float white = 0;
            for (int value = 0; value < rig.values; value++)
                white += row_of(&rig, row)[value] / (float)rig.values;
            assert_float_equal(target[1], white, 1e-4);
            assert_float_equal(target[0] + target[1], 1, 1e-6);
            mixed += target[0] > 0 && target[1] > 0 ? 1.0F / MAX_ROWS : 0;
        }
        assert_float_equal(mixed, cases[i].mixed, 0.07);
        rig_close(&rig);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epoch_is_a_fresh_permutation),
        cmocka_unit_test(bytes_depend_on_seed_and_position_alone),
        cmocka_unit_test(evaluation_gives_what_prediction_gives),
        cmocka_unit_test(a_cached_picture_is_not_read_again),
        cmocka_unit_test(training_replaces_an_unreadable_sample_and_says_so_once),
        cmocka_unit_test(many_unreadable_samples_stop_training),
        cmocka_unit_test(evaluation_never_passes_over_a_sample_in_silence),
        cmocka_unit_test(flip_and_shift_give_every_move_and_nothing_else),
        cmocka_unit_test(a_sample_is_mirrored_in_every_other_epoch),
        cmocka_unit_test(cutout_zeroes_a_square_that_may_hang_over_an_edge),
        cmocka_unit_test(mixup_blends_inputs_and_targets_alike),
        cmocka_unit_test(crops_span_their_sizes_and_stay_inside_the_picture),
        cmocka_unit_test(the_description_says_what_takes_effect),
        cmocka_unit_test(impossible_requests_are_refused),
        cmocka_unit_test(validation_needs_a_readable_sample),
        cmocka_unit_test(aspect_distorts_both_ways_and_leaves_no_bars),
        cmocka_unit_test(mixed_targets_follow_the_pixels),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
