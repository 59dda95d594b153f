/* Batches that a GPU makes from resident samples, against those of the host's loader. */
#include "base/memory.h"
#include "base/numbers.h"
#include "support/data_files.h"
#include "support/trial.h"

#include <stdlib.h>

enum { ROWS = 11, SAMPLES = 14, CLASSES = 2, WIDTH = 9, HEIGHT = 7, PLENTY = 1 << 30 };

/* Elsewhere the host's compiler fuses multiply-adds, which can round a byte the other way. */
#if defined(__x86_64__) && !defined(__FMA__)
constexpr float TOLERANCE = 0;
#else
constexpr float TOLERANCE = 0.1F;
#endif

static Error error;

typedef struct {
    const char *data, *keys;
    Shape shape;
    bool evaluates;
} Recipe;

/* Loader 0 streams, and loader 1 has been offered the device. */
typedef struct {
    Recipe recipe;
    Device *device;
    Dataset *dataset;
    Loader *loaders[2];
    Mirror inputs[2];
    float targets[2][ROWS * CLASSES];
    int samples[2][ROWS], counts[2];
} Twins;

static Twins twins_open(Recipe recipe, size_t room) {
    Twins twins = {recipe, setup_open(cuda_setup()), open_scratch_dataset(recipe.data)};
    LoaderSetup setup = {twins.dataset, SPLIT_TRAIN, preprocessing_of(recipe.keys, recipe.shape),
                         .pool = twins.device->pool};
    Augmentation augmentation;
    assert_succeeds(options_read(net_keys(recipe.keys), data_options, &setup.settings, &error) &&
                        augmentation_read(&augmentation, net_keys(recipe.keys), &setup.preprocessing, &error),
                    error);
    size_t bytes = ROWS * (size_t)shape_count(recipe.shape) * sizeof(float);
    for (int i = 0; i < 2; i++) {
        twins.loaders[i] = recipe.evaluates ? loader_for_evaluation(&setup, true, &error)
                                            : loader_for_training(&setup, &augmentation, &error);
        assert_succeeds(twins.loaders[i] && mirror_reserve(twins.device, &twins.inputs[i], MEMORY_HOST, bytes,
                                                           "rows", &error),
                        error);
    }
    assert_succeeds(loader_move_to_device(twins.loaders[1], twins.device, ROWS, room, &error), error);
    return twins;
}

static void twins_close(Twins *twins) {
    for (int i = 0; i < 2; i++) {
        loader_destroy(twins->loaders[i]);
        mirror_release(twins->device, &twins->inputs[i]);
    }
    dataset_close(twins->dataset);
    device_close(twins->device);
}

static void twins_fill(Twins *twins, int64_t position) {
    assert_true(loader_device_bytes(twins->loaders[1]) > 0);
    for (int i = 0; i < 2; i++) {
        Batch batch = {(i ? twins->inputs[i].device : twins->inputs[i].host).data, twins->targets[i],
                       twins->samples[i], ROWS};
        assert_succeeds(loader_fill(twins->loaders[i], position, &batch, &error), error);
        twins->counts[i] = batch.count;
    }
}

static void expect_same_rows(Twins *twins, bool mirrored) {
    device_fetch(twins->device, mirror_whole(&twins->inputs[1]));
    assert_succeeds(device_wait(twins->device, &error), error);
    size_t count = (size_t)twins->counts[0];
    assert_int_equal(twins->counts[1], count);
    assert_memory_equal(twins->samples[1], twins->samples[0], count * sizeof(int));
    assert_memory_equal(twins->targets[1], twins->targets[0], count * sizeof(float[CLASSES]));
    const float *expected = twins->inputs[0].host.data, *actual = twins->inputs[1].host.data;
    int64_t channels = shape_channels(twins->recipe.shape);
    for (int64_t i = 0; i < twins->counts[0] * shape_count(twins->recipe.shape); i++) {
        float wanted = expected[mirrored ? i + (WIDTH - 1 - 2 * (i / channels % WIDTH)) * channels : i];
        if (!(fabsf(actual[i] - wanted) <= TOLERANCE))
            FAIL_TEST("%s with '%s': value %ld is %.9g, and %.9g on the host", twins->recipe.data,
                      twins->recipe.keys, (long)i, actual[i], wanted);
    }
}

static void expect_same_batches(const char *data, Shape shape, const char *const *keys, int count) {
    for (int i = 0; i < count; i++) {
        Twins twins = twins_open((Recipe){data, keys[i], shape}, PLENTY);
        for (int64_t position = 3; position < 3 + 4 * ROWS; position += ROWS) {
            twins_fill(&twins, position);
            expect_same_rows(&twins, false);
        }
        twins_close(&twins);
    }
}

static const char *const for_any_image[] = {
    "",
    "flip=1 shuffle=0",
    "shift=3",
    "flip=1 shift=6 reflect=1",
    "cutout=4",
    "mixup=1",
    "cutmix=1",
    "mosaic=1",
    "flip=1 shift=2 cutout=3 mixup=.5 cutmix=1 mosaic=1 seed=5",
};

static const char *const for_pictures[] = {
    "resize=letterbox mean=.4 std=.3 shift=1",
    "resize=stretch exposure=2",
    "hue=.5 saturation=3 exposure=1.5",
    "min_crop=5 max_crop=30",
    "resize=letterbox aspect=.5",
    "min_crop=8 max_crop=14 aspect=.75 hue=.1 mean=.5 flip=1 shift=2 cutout=3 mixup=1 cutmix=1 mosaic=1",
};

static void expect_same_pictures(const char *data, int channels) {
    Shape shape = image_shape(1, channels, HEIGHT, WIDTH);
    expect_same_batches(data, shape, for_any_image, COUNT_OF(for_any_image));
    expect_same_batches(data, shape, for_pictures, COUNT_OF(for_pictures));
}

/* Of many sizes, grey and in colour, and one that cannot be read. */
static void write_files() {
    for (int i = 0; i < SAMPLES; i++) {
        Image picture = noise_image(3 + 7 * i, 60 - 4 * i, i % 3 ? 3 : 1, (uint64_t)i);
        char *name = format_text("files/%d/%02d.ppm", i % CLASSES, i);
        write_pnm(name, &picture);
        free(name);
        image_free(&picture);
    }
    scratch_text("files/0/05.png", "");
}

/* Among floats, sample 1 holds a NaN. */
static void write_arrays(const char *folder, bool floats, const char *shape, int sample_values) {
    int count = SAMPLES * sample_values;
    Image noise = noise_image(count, 1, 1, 7);
    Values values = seeded_values(7, folder, count);
    values.items[2 * sample_values - 1] = NAN;
    const uint8_t labels[SAMPLES] = {0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0};
    char *x = format_text("%s/x.npy", folder), *y = format_text("%s/y.npy", folder);
    if (floats)
        write_array(x, "<f4", shape, values.items, (size_t)count * sizeof(float));
    else
        write_array(x, "|u1", shape, noise.pixels, (size_t)count);
    write_array(y, "|u1", "(14,)", labels, sizeof labels);
    free(x);
    free(y);
    free(values.items);
    image_free(&noise);
}

static void picture_files_give_the_hosts_batches(void **) {
    write_files();
    expect_same_pictures("files", 3);
    expect_same_pictures("files", 1);
    expect_same_batches("files", image_shape(1, 3, HEIGHT, WIDTH), &(const char *){"mean=.1,.5,.9 std=1,2,3"},
                        1);
}

static void byte_arrays_give_the_hosts_batches(void **) {
    write_arrays("grey", false, "(14, 7, 9)", 7 * 9);
    expect_same_pictures("grey", 1);
    write_arrays("planes", false, "(14, 3, 12, 10)", 3 * 12 * 10);
    expect_same_pictures("planes", 3);
    write_arrays("rgba", false, "(14, 7, 9, 4)", 7 * 9 * 4);
    expect_same_pictures("rgba", 4);
}

static void float_arrays_give_the_hosts_batches(void **) {
    write_arrays("floats", true, "(14, 3, 7, 9)", 3 * 7 * 9);
    expect_same_batches("floats", image_shape(1, 3, HEIGHT, WIDTH), for_any_image, COUNT_OF(for_any_image));
    write_arrays("bands", true, "(14, 6, 7, 9)", 6 * 7 * 9);
    expect_same_batches("bands", image_shape(1, 6, HEIGHT, WIDTH), for_any_image, COUNT_OF(for_any_image));
    write_arrays("flat", true, "(14, 13)", 13);
    expect_same_batches("flat", (Shape){2, {1, 13}}, (const char *[]){"", "mixup=1"}, 2);
}

static void validation_leaves_out_the_unreadable_and_mirrors(void **) {
    write_files();
    record_notices();
    Twins twins = twins_open((Recipe){"files", "mean=.5", image_shape(1, 3, HEIGHT, WIDTH), true}, PLENTY);
    assert_contains(recorded_notices(), "05.png");
    int total = 0;
    for (int position = 0; position <= SAMPLES; position += ROWS) {
        twins_fill(&twins, position);
        total += twins.counts[1];
        for (int turn = 0; turn < 3; turn++) {
            expect_same_rows(&twins, turn % 2);
            loader_mirror_on_device(twins.loaders[1]);
        }
        assert_succeeds(device_wait(twins.device, &error), error);
    }
    assert_int_equal(total, SAMPLES);
    twins_close(&twins);
}

static void the_rest_streams(void **) {
    enum { BYTES = SAMPLES * HEIGHT * WIDTH };
    static const struct {
        const char *keys;
        size_t room, kept;
    } cases[] = {{"", BYTES, BYTES}, {"", BYTES - 1, 0}, {"cache_mib=0", PLENTY, 0}, {"angle=5", PLENTY, 0}};
    write_arrays("grey", false, "(14, 7, 9)", 7 * 9);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Twins twins =
            twins_open((Recipe){"grey", cases[i].keys, image_shape(1, 1, HEIGHT, WIDTH)}, cases[i].room);
        assert_int_equal(loader_device_bytes(twins.loaders[1]), cases[i].kept);
        twins_close(&twins);
    }
}

/* 36 MB go over in two shipments. */
static void a_large_set_arrives_whole(void **) {
    enum { COUNT = 9001, VALUES = 1000 };
    Values values = seeded_values(1, "large", (int64_t)COUNT * VALUES);
    static const uint8_t labels[COUNT] = {1};
    write_array("large/x.npy", "<f4", "(9001, 1000)", values.items, (size_t)values.count * sizeof(float));
    write_array("large/y.npy", "|u1", "(9001,)", labels, sizeof labels);
    free(values.items);
    Twins twins = twins_open((Recipe){"large", "shuffle=0", {2, {1, VALUES}}}, PLENTY);
    const int boundaries[] = {4096, (32 << 20) / sizeof(float[VALUES]), COUNT};
    for (int i = 0; i < COUNT_OF(boundaries); i++) {
        twins_fill(&twins, boundaries[i] - ROWS / 2);
        expect_same_rows(&twins, false);
    }
    twins_close(&twins);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(picture_files_give_the_hosts_batches),
        cmocka_unit_test(byte_arrays_give_the_hosts_batches),
        cmocka_unit_test(float_arrays_give_the_hosts_batches),
        cmocka_unit_test(validation_leaves_out_the_unreadable_and_mirrors),
        cmocka_unit_test(the_rest_streams),
        cmocka_unit_test(a_large_set_arrives_whole),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
