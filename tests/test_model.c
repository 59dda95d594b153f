/* Automatic values, saving and loading, fine-tuning, and the classification task. */
#include "support/testing.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "tasks/model_store.h"
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>

static Error error;
static Device *device;

#define BODY "[convolutional]\nname=stem\nbatch_normalize=1\nfilters=4\nsize=3\npad=1\nactivation=relu\n"
#define HEAD "[connected]\noutput=classes\nactivation=linear\n[softmax]\n"

/* One flat grey picture for each class, whose names are the letters of `classes`. */
static Dataset *pictures(const char *classes, int width, int height) {
    char *file = format_text("P5 %d %d 255\n%*s", width, height, width * height, "");
    for (const char *class = classes; *class; class++) {
        const char *path = scratch_path("%s-%dx%d/%c/0.pgm", classes, width, height, *class);
        assert_succeeds(file_write(path, file, strlen(file), &error), error);
    }
    free(file);
    Dataset *dataset = dataset_open(scratch_path("%s-%dx%d", classes, width, height), &error);
    assert_succeeds(dataset, error);
    return dataset;
}

static Config *parse(const char *cfg) {
    Config *config = config_parse(cfg, "test.cfg", &error);
    assert_succeeds(config, error);
    return config;
}

/* Closes the data. */
static Model *try_start(const char *cfg, Dataset *dataset, const char *weights) {
    Model *model = model_start(parse(cfg), dataset, weights, device, &error);
    dataset_close(dataset);
    return model;
}

static Model *start(const char *cfg, Dataset *dataset, const char *weights) {
    Model *model = try_start(cfg, dataset, weights);
    assert_succeeds(model, error);
    return model;
}

static void the_input_follows_from_the_pictures(void **) {
    static const struct {
        const char *keys;
        int width, height;
        const char *input;
    } cases[] = {
        {"", 28, 21, "1x21x28"},
        {"width=auto\nheight=AUTO\nchannels=auto\n", 28, 21, "1x21x28"},
        {"max_size=64\n", 400, 533, "1x64x48"},
        {"max_size=30\n", 100, 100, "1x30x30"},
        {"max_size=30\n", 100, 99, "1x30x30"},
        {"max_size=16\n", 2, 500, "1x16x1"},
        {"", 600, 300, "1x112x224"},
        {"width=50\nmax_size=16\n", 20, 20, "1x50x50"},
        {"height=32\nchannels=3\n", 20, 10, "3x32x64"},
        {"width=5\nheight=7\n", 20, 10, "1x7x5"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *cfg = format_text("[net]\n%s" HEAD, cases[i].keys);
        Model *model = start(cfg, pictures("abc", cases[i].width, cases[i].height), nullptr);
        assert_string_equal(shape_text(net_input_shape(model->net)).text, cases[i].input);
        assert_string_equal(section_find(&model->config->sections[1], "output")->value, "3");
        model_destroy(model);
        free(cfg);
    }
}

static Dataset *arrays(const char *name, Shape shape) {
    float *zeros = allocate((size_t)shape_count(shape), sizeof *zeros);
    assert_succeeds(npy_write(scratch_path("%s/x_train.npy", name), shape, zeros, &error), error);
    assert_succeeds(npy_write(scratch_path("%s/y_train.npy", name), (Shape){.rank = 1, .sizes = {2}},
                              (float[]){0, 1}, &error),
                    error);
    free(zeros);
    Dataset *dataset = dataset_open(scratch_path("%s", name), &error);
    assert_succeeds(dataset, error);
    return dataset;
}

static void float_arrays_keep_their_own_shape(void **) {
    Model *model =
        start("[net]\nwidth=auto\n" HEAD, arrays("flat", (Shape){.rank = 2, .sizes = {2, 13}}), nullptr);
    assert_string_equal(section_find(&model->config->sections[0], "inputs")->value, "13");
    model_destroy(model);
    model = start("[net]\nmax_size=8\n" HEAD, arrays("planes", image_shape(2, 3, 20, 10)), nullptr);
    assert_string_equal(shape_text(net_input_shape(model->net)).text, "3x20x10");
    model_destroy(model);
}

static void without_data_the_stand_ins_are_stated(void **) {
    record_notices();
    Model *model = model_create(parse("[net]\nmax_size=32\n" HEAD), nullptr, device, &error);
    assert_succeeds(model, error);
    assert_contains(recorded_notices(), "width=32 height=32 channels=3");
    assert_contains(recorded_notices(), "10 classes");
    model_destroy(model);
}

static void an_output_that_does_not_suit_the_data_is_refused(void **) {
    assert_null(try_start("[net]\n[connected]\noutput=5\n[softmax]\n", pictures("abc", 4, 4), nullptr));
    assert_contains(error.message, "test.cfg:3: output=5, but the data has 3 classes; write output=3");
    assert_null(
        try_start("[net]\n[conv]\nfilters=2\n[avgpool]\n[softmax]\n", pictures("abc", 4, 4), nullptr));
    assert_contains(error.message, "test.cfg:3: filters=2, but the data has 3 classes");
    assert_null(try_start("[net]\n[conv]\nfilters=classes\n[softmax]\n", pictures("abc", 4, 4), nullptr));
    assert_contains(error.message, "[avgpool]");
}

static const float *values_of(const Model *model) {
    return net_parameters(model->net)->values;
}

static const Parameter *find_parameter(const Model *model, const char *name) {
    const Parameters *parameters = net_parameters(model->net);
    for (int i = 0; i < parameters->count; i++)
        if (strcmp(parameters->list[i].name, name) == 0)
            return &parameters->list[i];
    FAIL_TEST("there is no parameter %s", name);
}

static void a_checkpoint_gives_back_all_that_was_saved(void **) {
    const char *path = scratch_path("checkpoint.safetensors");
    Model *saved =
        start("[net]\nchannels=3\nmean=0.5\nresize=letterbox\n" BODY HEAD, pictures("a\xe9", 5, 4), nullptr);
    size_t floats = (size_t)net_parameters(saved->net)->floats;
    ParameterBuffer extra = {.prefix = "extra/", .flat = allocate(floats, sizeof(float))};
    const Parameter *stem = find_parameter(saved, "stem.weight");
    float counting[4 * 3 * 3 * 3];
    for (int i = 0; i < COUNT_OF(counting); i++)
        counting[i] = (float)i;
    parameter_from_pytorch(stem, counting, extra.flat);
    assert_succeeds(model_save(saved, path, &(ModelExtras){&extra, 1, &(Metadata){"step", "7"}, 1}, &error),
                    error);

    Model *loaded = model_load(path, device, &error);
    assert_succeeds(loaded, error);
    assert_memory_equal(values_of(loaded), values_of(saved), floats * sizeof(float));
    assert_string_equal(loaded->classes.items[1], "\\xe9");
    assert_true(loaded->data_fingerprint == saved->data_fingerprint);
    assert_int_equal(loaded->preprocessing.resize, RESIZE_LETTERBOX);
    assert_string_equal(
        safetensors_metadata(loaded->file, "preprocessing"),
        "{\"input\":[3,4,5],\"pictures\":true,\"resize\":\"letterbox\",\"mean\":[0.5],\"std\":[]}");
    assert_string_equal(safetensors_metadata(loaded->file, "step"), "7");
    assert_memory_equal(safetensors_find(loaded->file, "extra/stem.weight")->values, counting,
                        sizeof counting);

    ParameterBuffer again = {.prefix = "extra/", .flat = allocate(floats, sizeof(float))};
    assert_succeeds(model_read_buffer(loaded, again, &error), error);
    assert_memory_equal(again.flat, extra.flat, floats * sizeof(float));
    assert_false(
        model_read_buffer(loaded, (ParameterBuffer){.prefix = "absent/", .flat = again.flat}, &error));
    assert_contains(error.message, "no tensor 'absent/");
    free(extra.flat);
    free(again.flat);
    model_destroy(saved);
    model_destroy(loaded);
}

static Model *pretrained(const char **path) {
    *path = scratch_path("pretrained.safetensors");
    Model *model = start("[net]\nseed=5\nstd=0.25\n" BODY HEAD, pictures("ab", 6, 6), nullptr);
    assert_succeeds(model_save(model, *path, nullptr, &error), error);
    return model;
}

static bool same_values(const Model *a, const Model *b, const char *name) {
    const Parameter *in_a = find_parameter(a, name), *in_b = find_parameter(b, name);
    return in_a->count == in_b->count && memcmp(values_of(a) + in_a->offset, values_of(b) + in_b->offset,
                                                (size_t)in_a->count * sizeof(float)) == 0;
}

static void fine_tuning_resets_the_head_only_for_other_classes(void **) {
    const char *path = nullptr;
    Model *source = pretrained(&path);
    static const char *const class_lists[] = {"ab", "xy", "abc"};
    for (int i = 0; i < COUNT_OF(class_lists); i++) {
        record_notices();
        Model *model = start("[net]\n" BODY HEAD, pictures(class_lists[i], 9, 9), path);
        assert_true(same_values(model, source, "stem.weight"));
        assert_int_equal(same_values(model, source, "1.weight"), i == 0);
        assert_int_equal(strstr(recorded_notices(), "starts afresh") != nullptr, i != 0);
        assert_string_equal(shape_text(net_input_shape(model->net)).text, "1x6x6");
        assert_true(model->preprocessing.std.items[0] == 0.25);
        model_destroy(model);
    }
    model_destroy(source);
}

static void weights_that_do_not_fit_are_refused(void **) {
    const char *path = nullptr;
    model_destroy(pretrained(&path));
    static const char *const cases[][3] = {
        {"[net]\nchannels=3\n" BODY HEAD, "xy", "'stem.weight' is 4x1x3x3, but the net needs 4x3x3x3"},
        {"[net]\nwidth=7\n" BODY HEAD, "ab", "'1.weight' is 2x144, but the net needs 2x196"},
        {"[net]\n" BODY "[conv]\nfilters=4\n" HEAD, "xy", "test.cfg:9: the weights do not fit this layer"},
        {"[net]\n" HEAD, "xy", "has the tensor 'stem."},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(try_start(cases[i][0], pictures(cases[i][1], 6, 6), path));
        assert_contains(error.message, cases[i][2]);
    }
}

static LoaderSetup loader_setup(const Model *model, const Dataset *dataset) {
    return (LoaderSetup){.dataset = dataset, .preprocessing = model->preprocessing, .pool = device->pool};
}

/* A net that gives every picture these logits. */
static Model *constant_model(const char *cfg, const Dataset *dataset, const float *logits) {
    Model *model = model_start(parse(cfg), dataset, nullptr, device, &error);
    assert_succeeds(model, error);
    const Parameters *parameters = net_parameters(model->net);
    memset(parameters->values, 0, (size_t)parameters->floats * sizeof(float));
    parameter_from_pytorch(find_parameter(model, "0.bias"), logits, parameters->values);
    return model;
}

static void training_targets_are_smoothed_as_in_darknet(void **) {
    Dataset *dataset = pictures("abc", 4, 4);
    Model *model = constant_model("[net]\nlabel_smooth_eps=0.2\n" HEAD, dataset, (float[3]){});
    LoaderSetup setup = loader_setup(model, dataset);
    Augmentation none;
    assert_succeeds(augmentation_read(&none, &model->config->sections[0], &model->preprocessing, &error),
                    error);
    Loader *loader = loader_for_training(&setup, &none, &error);
    assert_succeeds(loader && net_plan(model->net, NET_TRAIN, 3, &error) &&
                        model->task->fill_batch(model, loader, 0, &error),
                    error);
    for (int i = 0; i < 9; i++)
        assert_float_equal(net_targets(model->net)[i], (i / 3 == i % 3 ? 0.8F : 0.1F), 1e-6F);
    loader_destroy(loader);
    model_destroy(model);
    dataset_close(dataset);
}

static void scores_and_predictions_follow_from_the_logits(void **) {
    const float logits[] = {0, 3, 1, 3, -1, 2, -2};
    double sum = 0, mean = 0;
    for (int i = 0; i < 7; i++) {
        sum += expf(logits[i]);
        mean += logits[i] / 7.0;
    }
    Dataset *dataset = pictures("abcdefg", 4, 4);
    Model *model = constant_model("[net]\nlabel_smooth_eps=0.2\n" HEAD, dataset, logits);
    LoaderSetup setup = loader_setup(model, dataset);
    EvaluationSetup job = {
        .loader = loader_for_evaluation(&setup, false, &error), .split = dataset->splits, .batch = 3};
    Evaluation evaluation = {};
    assert_succeeds(job.loader && model->task->evaluate(model, &job, &evaluation, &error), error);
    assert_int_equal(evaluation.samples, 7);
    assert_float_equal(evaluation.loss, (log(sum) - mean), 1e-5);
    assert_float_equal(evaluation.scores[0].value, (1 / 7.0), 1e-7);
    assert_float_equal(evaluation.scores[1].value, (5 / 7.0), 1e-7);

    json_t *result = json_object();
    model->task->predict(model, 0, &(PredictionSettings){.top = 3}, result);
    const char *names[3] = {""};
    double best = 0;
    assert_int_equal(json_unpack(result, "{s:[{s:s, s:f}, {s:s}, {s:s} !]}", "classes", "name", &names[0],
                                 "score", &best, "name", &names[1], "name", &names[2]),
                     0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(*names[i], "bdf"[i]);
    assert_float_equal(best, (exp(3) / sum), 1e-6);
    json_decref(result);
    loader_destroy(job.loader);
    model_destroy(model);
    dataset_close(dataset);
}

static int open_device(void **) {
    device = cpu_open(2, nullptr, TYPE_F32, &error);
    return device ? 0 : -1;
}

static int close_device(void **) {
    device_close(device);
    return 0;
}

static void a_net_without_a_loss_predicts_its_values(void **) {
    Dataset *dataset = pictures("abc", 3, 1);
    Model *model = constant_model("[net]\n[conv]\nfilters=2\nactivation=linear\n", dataset, (float[]){5, -7});
    assert_succeeds(net_plan(model->net, NET_PREDICT, 2, &error), error);
    memset(net_input(model->net), 0, sizeof(float[2][3]));
    net_forward(model->net, &(Pass){});
    json_t *result = json_object();
    model->task->predict(model, 1, &(PredictionSettings){.top = 1}, result);
    char *text = json_dumps(result, JSON_COMPACT);
    assert_string_equal(text, "{\"values\":[5.0,5.0,5.0,-7.0,-7.0,-7.0]}");
    free(text);
    json_decref(result);
    model_destroy(model);
    dataset_close(dataset);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_input_follows_from_the_pictures),
        cmocka_unit_test(float_arrays_keep_their_own_shape),
        cmocka_unit_test(without_data_the_stand_ins_are_stated),
        cmocka_unit_test(an_output_that_does_not_suit_the_data_is_refused),
        cmocka_unit_test(a_checkpoint_gives_back_all_that_was_saved),
        cmocka_unit_test(fine_tuning_resets_the_head_only_for_other_classes),
        cmocka_unit_test(weights_that_do_not_fit_are_refused),
        cmocka_unit_test(training_targets_are_smoothed_as_in_darknet),
        cmocka_unit_test(scores_and_predictions_follow_from_the_logits),
        cmocka_unit_test(a_net_without_a_loss_predicts_its_values),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
