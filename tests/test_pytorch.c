/* Layers and optimizers against PyTorch's results, which tests/fixtures/make.py recorded. */
#include "support/recorded.h"

#include "base/memory.h"
#include "compute/activations.h"
#include "train/optimizer.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10 };

static void expect_outputs(const Case *test, const char *output, const char *losses) {
    const Net *net = test->trial.net;
    expect(test, output, trial_output(&test->trial));
    expect(test, losses, values_copy(net_losses(net), shape_batch(net_output_shape(net))));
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
        net_forward(test->trial.net, &(Pass){});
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
        assert_true(update_once(optimizer, net_parameters(net), test->trial.device, step + 1,
                                settings.learning_rate));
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

static void expect_activation_case(const Safetensors *file, const char *name) {
    char line[128];
    snprintf(line, sizeof line, "activation=%s\n", name);
    TensorSet contents = safetensors_contents(file);
    for (int i = 0; i < contents.metadata_count; i++)
        if (strstr(contents.metadata[i].value, line))
            return;
    FAIL_TEST("%s has no case in tests/fixtures/cases.py", name);
}

static void every_activation_has_a_case(void **state) {
    for (const char *const *name = activation_names; *name; name++)
        expect_activation_case(*state, *name);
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
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(every_activation_has_a_case, layers)};
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    failures += run_cases(layers, layers_match, only);
    failures += run_cases(optimizers, ten_steps_match, only);
    safetensors_close(layers);
    safetensors_close(optimizers);
    return failures > 0;
}
