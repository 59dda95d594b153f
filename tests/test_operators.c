/* Every operator against PyTorch's results for tests/fixtures/operators, which record.py recorded. */
#include "support/recorded.h"

#include "base/memory.h"
#include "compute/view.h"
#include "layers/catalog.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEED, BATCH, TOLERANCE }; /* a case's settings */
enum { LOW, HIGH, WHOLE };       /* an input's range */

typedef struct {
    char text[200];
} Name;

static Name numbered(const char *what, int number) {
    Name name;
    snprintf(name.text, sizeof name.text, "%s %d", what, number);
    return name;
}

static Name prefixed(const char *prefix, const char *what) {
    Name name;
    snprintf(name.text, sizeof name.text, "%.20s %.150s", prefix, what);
    return name;
}

static int batch_of(const Case *test) {
    return (int)recorded(test, "settings")->values[BATCH];
}

static void open_case(Case *test, const char *cfg, Setup setup) {
    const float *settings = recorded(test, "settings")->values;
    test->tolerance = settings[TOLERANCE];
    test->trial = trial_open(test->name, cfg, 0, setup, (uint64_t)settings[SEED]);
    size_t used = strlen(test->trial.label);
    for (int i = 0; i < net_input_count(test->trial.net) && used + 20 < sizeof test->trial.label; i++) {
        Shape shape = net_input_at(test->trial.net, i).shape;
        if (shape.rank == 4)
            used += (size_t)snprintf(test->trial.label + used, 20, shape.channels_last ? " NHWC" : " NCHW");
    }
}

/* The same as Input.draw in operator_case.py. */
static void fill(const Case *test, const char *what, Shape shape, float *stored) {
    const NamedTensor *given = find_recorded(test, what);
    if (given) {
        assert_int_equal(shape_count(given->shape), shape_count(shape));
        tensor_from_pytorch(shape, given->values, stored);
        return;
    }
    const float *range = recorded(test, prefixed("range of", what).text)->values;
    Values values = seeded_values(test->trial.seed, what, shape_count(shape));
    for (int64_t i = 0; i < values.count; i++) {
        double value = range[LOW] + ((double)range[HIGH] - range[LOW]) * (values.items[i] + 1.0) / 2;
        values.items[i] = (float)(range[WHOLE] != 0 ? floor(value) : value);
    }
    tensor_from_pytorch(shape, values.items, stored);
    free(values.items);
}

/* So that a value which is never written cannot pass. */
static void spoil(const float *values, int64_t count) {
    for (int64_t i = 0; values && i < count; i++)
        ((float *)values)[i] = NAN;
}

static void expect_shape(const Case *test, const char *what, Shape shape) {
    const NamedTensor *sizes = recorded(test, prefixed("shape of", what).text);
    Shape expected = {(int)shape_count(sizes->shape)};
    assert_in_range(expected.rank, 1, MAX_RANK);
    for (int axis = 0; axis < expected.rank; axis++)
        expected.sizes[axis] = (int)sizes->values[axis];
    if (!shape_same_sizes(shape, expected))
        FAIL_TEST("%s: %s is %d x %s, PyTorch has %d x %s", test->trial.label, what, shape.sizes[0],
                  shape_text(shape).text, expected.sizes[0], shape_text(expected).text);
}

static void expect_shapes(const Case *test) {
    const Net *net = test->trial.net;
    for (int i = 0; i < net_output_count(net); i++)
        expect_shape(test, numbered("output", i).text, net_output_at(net, i).shape);
    assert_null(find_recorded(test, numbered("output", net_output_count(net)).text));
    const Parameters *parameters = net_parameters(net);
    for (const Parameter *each = parameters->list; each < parameters->list + parameters->count; each++)
        if (!strstr(each->name, ".batches"))
            expect_shape(test, each->name, each->shape);
}

/* An output may be an input's memory, and the same goes for their gradients, so the spoiling comes first. */
static void feed(const Case *test) {
    const Net *net = test->trial.net;
    for (int i = 0; i < net_input_count(net); i++)
        spoil(net_input_at(net, i).gradient, shape_count(net_input_at(net, i).shape));
    for (int i = 0, losses = 0; i < net_output_count(net); i++) {
        NetOutput output = net_output_at(net, i);
        spoil(output.values, shape_count(output.shape));
        spoil(output.losses, shape_batch(output.target_shape));
        if (output.is_loss)
            fill(test, numbered("targets", losses++).text, output.target_shape, output.targets);
        if (!output.gradient)
            continue;
        Values gradient = seeded_values(test->trial.seed, numbered("gradient of output", i).text,
                                        shape_count(output.shape));
        tensor_from_pytorch(output.shape, gradient.items, output.gradient);
        free(gradient.items);
    }
    for (int i = 0; i < net_input_count(net); i++)
        fill(test, numbered("input", i).text, net_input_at(net, i).shape, net_input_at(net, i).values);
}

/* A prediction is recorded only where it differs. */
static void expect_result(const Case *test, const char *what, bool predicted, Values values) {
    Name own = prefixed("predicted", what);
    expect(test, predicted && find_recorded(test, own.text) ? own.text : what, values);
}

static void expect_outputs(const Case *test, bool predicted) {
    for (int i = 0; i < net_output_count(test->trial.net); i++) {
        NetOutput output = net_output_at(test->trial.net, i);
        expect_result(test, numbered("output", i).text, predicted,
                      tensor_values(output.shape, output.values));
        assert_int_equal(output.is_loss, find_recorded(test, numbered("losses", i).text) != nullptr);
        if (output.is_loss)
            expect_result(test, numbered("losses", i).text, predicted,
                          values_copy(output.losses, shape_batch(output.target_shape)));
    }
}

static void expect_input_gradients(const Case *test) {
    for (int i = 0; i < net_input_count(test->trial.net); i++) {
        NetInput input = net_input_at(test->trial.net, i);
        Name what = numbered("gradient of input", i);
        if (!find_recorded(test, what.text))
            continue;
        if (!input.gradient)
            FAIL_TEST("%s: PyTorch has a %s, and nnc has none", test->trial.label, what.text);
        expect(test, what.text, tensor_values(input.shape, input.gradient));
    }
}

static void check_prediction(Case *test) {
    trial_plan(&test->trial, NET_PREDICT, batch_of(test));
    expect_shapes(test);
    feed(test);
    net_forward(test->trial.net, &(Pass){.scored = true});
    expect_outputs(test, true);
}

/* The second pass is not fed, since a step must leave its inputs alone, and it adds to the gradients. */
static void check_gradients(Case *test) {
    Net *net = test->trial.net;
    trial_plan(&test->trial, NET_GRADIENTS, batch_of(test));
    feed(test);
    const Parameters *parameters = net_parameters(net);
    for (const Parameter *each = parameters->list; each < parameters->list + parameters->count; each++)
        spoil(parameters->gradients + each->offset, each->count);
    for (int passes = 1; passes <= 2; passes++) {
        Pass pass = {.scored = true, .loss_scale = 0.5F, .accumulate = passes > 1};
        net_forward(net, &pass);
        expect_outputs(test, false);
        if (passes == 1)
            expect_parameters(test, true);
        net_backward(net, &pass);
        expect_input_gradients(test);
        expect_gradients(test, (float)passes);
    }
}

static void operator_matches(void **state) {
    Case *test = *state;
    char *cfgs = format_text("%s", test->cfg);
    for (char *rest = cfgs; rest;) {
        const char *cfg = strsep(&rest, "\f");
        for (int i = 0; i < setup_count(); i++) {
            open_case(test, cfg, setup_at(i));
            check_prediction(test);
            check_gradients(test);
            trial_close(&test->trial);
        }
    }
    free(cfgs);
}

/* ---- The registry ---- */

typedef struct {
    bool forward, gradient;
} Checked;

static bool compares_a_gradient(const Case *test) {
    TensorSet contents = safetensors_contents(test->file);
    char *start = format_text("%s/gradient of ", test->name);
    bool found = false;
    for (int i = 0; i < contents.tensor_count; i++)
        found |= strncmp(contents.tensors[i].name, start, strlen(start)) == 0;
    free(start);
    return found;
}

/* Every layer of a case leads to some output, since one that nothing reads is an output itself. */
static void note_layers(Case *test, Checked *checked) {
    char *cfg = format_text("%.*s", (int)strcspn(test->cfg, "\f"), test->cfg);
    open_case(test, cfg, setup_at(0));
    trial_plan(&test->trial, NET_GRADIENTS, batch_of(test));
    bool compared = compares_a_gradient(test);
    for (int i = 0; i < net_layer_count(test->trial.net); i++) {
        LayerReport layer = net_layer_report(test->trial.net, i);
        for (int type = 0; type < layer_type_count(); type++)
            if (strcmp(layer.type, layer_type_help(type).name) == 0)
                checked[type] = (Checked){true, checked[type].gradient || (compared && layer.has_gradient)};
    }
    trial_close(&test->trial);
    free(cfg);
}

static void every_layer_type_is_checked(void **state) {
    Checked *checked = allocate((size_t)layer_type_count(), sizeof *checked);
    for (Safetensors **file = *state; *file; file++) {
        TensorSet contents = safetensors_contents(*file);
        for (int i = 0; i < contents.metadata_count; i++)
            note_layers(&(Case){*file, contents.metadata[i].key, contents.metadata[i].value}, checked);
    }
    for (int type = 0; type < layer_type_count(); type++)
        if (!checked[type].forward || (layer_type_has_gradient(type) && !checked[type].gradient))
            FAIL_TEST("[%s] has no %s check in tests/fixtures/operators", layer_type_help(type).name,
                      checked[type].forward ? "gradient" : "forward");
    free(checked);
}

/* An argument selects one topic, or `registry`, or else the cases whose names contain it. */
int main(int argc, char **argv) {
    const char *only = argc > 1 ? argv[1] : "";
    glob_t paths = {};
    glob("tests/fixtures/operators/*.safetensors", 0, nullptr, &paths);
    Safetensors **files = allocate(paths.gl_pathc + 1, sizeof(Safetensors *));
    char *topic = format_text("/%s.safetensors", only);
    int failures = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        Error error;
        files[i] = safetensors_open(paths.gl_pathv[i], &error);
        assert_succeeds(files[i], error);
        failures += run_cases(files[i], operator_matches, strstr(paths.gl_pathv[i], topic) ? "" : only);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(every_layer_type_is_checked, files)};
    if (!*only || strcmp(only, "registry") == 0)
        failures += cmocka_run_group_tests(tests, nullptr, nullptr);
    for (size_t i = 0; i < paths.gl_pathc; i++)
        safetensors_close(files[i]);
    free(files);
    free(topic);
    globfree(&paths);
    return failures > 0;
}
