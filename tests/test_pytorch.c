/* Layers and optimizers against PyTorch's results, which tests/fixtures/make.py recorded. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "formats/safetensors.h"
#include "layers/catalog.h"
#include "train/optimizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10, SUMS = 4, SAMPLES = 96, SAMPLE_STRIDE = 7919 };
static const double TOLERANCE = 1e-4; /* of a tensor's largest value */

typedef struct {
    const Safetensors *file;
    const char *name, *cfg;
    Trial trial;
} Case;

static const NamedTensor *find_recorded(const Case *test, const char *what) {
    char name[256];
    snprintf(name, sizeof name, "%s/%s", test->name, what);
    return safetensors_find(test->file, name);
}

static const NamedTensor *recorded(const Case *test, const char *what) {
    const NamedTensor *tensor = find_recorded(test, what);
    if (!tensor)
        FAIL_TEST("%s: PyTorch has no %s", test->name, what);
    return tensor;
}

/* Rounding errors are independent, so in a sum they grow as the root of its length. */
static void expect_sums(const Case *test, const char *what, Values values, const float *expected,
                        double largest) {
    Values weights = seeded_values(0, "sums", values.count);
    double sums[SUMS] = {0};
    for (int64_t i = 0; i < values.count; i++)
        sums[i % SUMS] += (double)weights.items[i] * values.items[i];
    free(weights.items);
    for (int i = 0; i < SUMS; i++)
        if (!(fabs(sums[i] - expected[i]) <=
              TOLERANCE * largest * sqrt((double)divide_up(values.count, SUMS))))
            FAIL_TEST("%s: %s: the sampled values match, but a weighted sum of all is %.7g, PyTorch has %.7g",
                      test->trial.label, what, sums[i], expected[i]);
}

/* Compares with a digest (see make.py), and frees the values. */
static void expect(const Case *test, const char *what, Values values) {
    const NamedTensor *digest = recorded(test, what);
    double largest = digest->values[0];
    const float *samples = digest->values + 1 + SUMS;
    assert_int_equal(shape_count(digest->shape), 1 + SUMS + MIN(values.count, SAMPLES));
    for (int64_t i = 0; i < MIN(values.count, SAMPLES); i++) {
        int64_t index = i * SAMPLE_STRIDE % values.count;
        double error = fabsf(values.items[index] - samples[i]);
        if (!(error <= TOLERANCE * largest))
            FAIL_TEST("%s: %s[%ld] is %.7g, PyTorch has %.7g: off by %.2g of the largest", test->trial.label,
                      what, index, values.items[index], samples[i], error / largest);
    }
    expect_sums(test, what, values, digest->values + 1, largest);
    free(values.items);
}

static void expect_outputs(const Case *test, const char *output, const char *losses) {
    const Net *net = test->trial.net;
    expect(test, output, trial_output(&test->trial));
    expect(test, losses, values_copy(net_losses(net), shape_batch(net_output_shape(net))));
}

/* From the last layer to the first, so that the first failure is the one nearest to the fault. */
static void expect_gradients(const Case *test, float multiple) {
    const Parameters *parameters = net_parameters(test->trial.net);
    for (int i = parameters->count - 1; i >= 0; i--) {
        const Parameter *parameter = &parameters->list[i];
        char what[128];
        snprintf(what, sizeof what, "gradient of %s", parameter->name);
        assert_int_equal(parameter->rate != 0, find_recorded(test, what) != NULL);
        if (parameter->rate == 0)
            continue;
        Values values = parameter_values(parameter, parameters->gradients);
        for (int64_t j = 0; j < values.count; j++)
            values.items[j] /= multiple;
        expect(test, what, values);
    }
}

static void expect_parameters(const Case *test, bool only_statistics) {
    const Parameters *parameters = net_parameters(test->trial.net);
    for (int i = 0; i < parameters->count; i++) {
        const Parameter *parameter = &parameters->list[i];
        bool wanted = !only_statistics || parameter->role == PARAMETER_STATISTIC;
        if (wanted && !strstr(parameter->name, ".norm.batches"))
            expect(test, parameter->name, parameter_values(parameter, parameters->values));
    }
}

static void open_case(Case *test, Setup setup, int layers_left_out) {
    uint64_t seed = (uint64_t)recorded(test, "seed")->values[0];
    test->trial = trial_open(test->name, test->cfg, layers_left_out, setup, seed);
}

static void feed(Case *test, int batch_index) {
    Net *net = test->trial.net;
    Shape shape = net_output_shape(net);
    trial_feed(&test->trial, batch_index, 0);
    tensor_from_pytorch(shape, recorded(test, "targets")->values + batch_index * shape_count(shape),
                        net_targets(net));
}

static void check_prediction(Case *test, int batch) {
    trial_plan(&test->trial, NET_PREDICT, batch);
    feed(test, 0);
    net_forward(test->trial.net, &(Pass){.scored = true});
    expect_outputs(test, "predicted output", "predicted losses");
}

static void check_training(Case *test, int batch) {
    Net *net = test->trial.net;
    trial_plan(&test->trial, NET_TRAIN, batch);
    feed(test, 0);
    Pass pass = {.scored = true, .loss_scale = 1 / (float)batch};
    net_forward(net, &pass);
    expect_outputs(test, "output", "losses");
    expect_parameters(test, true);
    net_backward(net, &pass);
    expect_gradients(test, 1);

    pass.accumulate = true;
    pass.loss_scale *= 2;
    net_forward(net, &pass);
    net_backward(net, &pass);
    size_t used = strlen(test->trial.label);
    snprintf(test->trial.label + used, sizeof test->trial.label - used, " accumulating");
    expect_gradients(test, 3);
}

/* What the last two layers would read, from a net without them that takes one sample at a time. */
static void check_features(Case *test, Setup setup, int batch) {
    open_case(test, setup, 2);
    trial_plan(&test->trial, NET_PREDICT, 1);
    Shape shape = net_output_shape(test->trial.net);
    int64_t count = shape_count(shape);
    Values all = {allocate((size_t)(batch * count), sizeof(float)), batch * count};
    for (int sample = 0; sample < batch; sample++) {
        trial_feed(&test->trial, 0, sample);
        net_forward(test->trial.net, &(Pass){0});
        tensor_to_pytorch(shape, net_output(test->trial.net), all.items + sample * count);
    }
    expect(test, "features", all);
    trial_close(&test->trial);
}

static void layers_match(void **state) {
    Case *test = *state;
    int batch = shape_batch(recorded(test, "targets")->shape);
    for (int i = 0; i < setup_count(); i++) {
        if (find_recorded(test, "features"))
            check_features(test, setup_at(i), batch);
        open_case(test, setup_at(i), 0);
        check_prediction(test, batch);
        check_training(test, batch);
        trial_close(&test->trial);
    }
}

static void train(Case *test) {
    Net *net = test->trial.net;
    TrainSettings settings;
    Error error;
    assert_succeeds(train_settings_read(test->trial.config->sections, &settings, &error), error);
    Optimizer *optimizer = optimizer_create(&settings, net_parameters(net), test->trial.device, &error);
    assert_succeeds(optimizer, error);
    trial_plan(&test->trial, NET_TRAIN, settings.batch / settings.subdivisions);
    for (int step = 0; step < STEPS; step++) {
        for (int part = 0; part < settings.subdivisions; part++) {
            Pass pass = {.scored = true, .loss_scale = 1 / (float)settings.batch, .accumulate = part > 0};
            feed(test, step * settings.subdivisions + part);
            net_forward(net, &pass);
            net_backward(net, &pass);
        }
        assert_true(optimizer_update(optimizer, step + 1, settings.learning_rate));
    }
    optimizer_destroy(optimizer);
}

static void ten_steps_match(void **state) {
    Case *test = *state;
    for (int i = 0; i < setup_count(); i++) {
        open_case(test, setup_at(i), 0);
        train(test);
        expect_parameters(test, false);
        trial_close(&test->trial);
    }
}

static void expect_in_some_cfg(const Safetensors *file, const char *format, const char *word) {
    char line[128];
    snprintf(line, sizeof line, format, word);
    TensorSet contents = safetensors_contents(file);
    for (int i = 0; i < contents.metadata_count; i++)
        if (strstr(contents.metadata[i].value, line))
            return;
    FAIL_TEST("%s has no case in tests/fixtures/cases.py", word);
}

static void every_layer_type_and_activation_has_a_case(void **state) {
    for (int i = 0; i < layer_type_count(); i++) {
        LayerHelp type = layer_type_help(i);
        expect_in_some_cfg(*state, "[%s]", type.name);
        for (const Option *const *table = type.options; *table; table++)
            for (const Option *option = *table; option->key; option++)
                for (int j = 0; strcmp(option->key, "activation") == 0 && option->choices[j]; j++)
                    expect_in_some_cfg(*state, "activation=%s\n", option->choices[j]);
    }
}

static int run_cases(const Safetensors *file, CMUnitTestFunction function, const char *only) {
    TensorSet contents = safetensors_contents(file);
    Case *cases = allocate((size_t)contents.metadata_count, sizeof *cases);
    struct CMUnitTest *tests = NULL;
    size_t count = 0;
    for (int i = 0; i < contents.metadata_count; i++) {
        cases[i] = (Case){.file = file, .name = contents.metadata[i].key, .cfg = contents.metadata[i].value};
        if (strstr(cases[i].name, only))
            APPEND(tests, count, (struct CMUnitTest){cases[i].name, function, .initial_state = &cases[i]});
    }
    int failures = _cmocka_run_group_tests(safetensors_path(file), tests, count, NULL, NULL);
    free(tests);
    free(cases);
    return failures;
}

/* An argument selects the cases whose names contain it. */
int main(int argc, char **argv) {
    const char *only = argc > 1 ? argv[1] : "";
    Error error;
    Safetensors *layers = safetensors_open("tests/fixtures/layers.safetensors", &error);
    Safetensors *optimizers = safetensors_open("tests/fixtures/optimizers.safetensors", &error);
    if (!layers || !optimizers) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_layer_type_and_activation_has_a_case, layers)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    failures += run_cases(layers, layers_match, only);
    failures += run_cases(optimizers, ten_steps_match, only);
    safetensors_close(layers);
    safetensors_close(optimizers);
    return failures > 0;
}
