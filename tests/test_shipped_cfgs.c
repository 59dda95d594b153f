/* The nets in cfg/: each learns, and those that torchvision has too are the same size as there. */
#include "support/testing.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "cpu/cpu.h"
#include "tasks/task.h"
#include "train/step.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>

static Model *build(const char *path, const char *const *overrides, Device *device) {
    Error error;
    Config *config = config_load(path, &error);
    assert_succeeds(config, error);
    for (; *overrides; overrides++)
        assert_succeeds(config_override(config, *overrides, &error), error);
    Model *model = model_create(config, nullptr, device, &error);
    assert_succeeds(model, error);
    return model;
}

/* The figures are "num_params" and "_ops" (billions of multiply-adds) in the `meta` of torchvision's weights.
 */
static void sizes_match_torchvision(void **state) {
    const struct {
        const char *path, *overrides[3];
        int64_t parameters;
        double operations;
    } nets[] = {
        {"cfg/resnet18.cfg", {"fc.output=1000"}, 11689512, 1.814},
        {"cfg/resnet50.cfg", {"fc.output=1000"}, 25557032, 4.089},
        {"cfg/resnet50.cfg", {"fc.output=1000", "layer3.repeat=23"}, 44549160, 7.801},
        {"cfg/mobilenetv2.cfg", {"classifier.output=1000"}, 3504872, 0.301},
        {"cfg/shufflenet.cfg", {"fc.output=1000"}, 2278604, 0.145},
        {"cfg/vit.cfg", {"head.output=1000", "constants.dim=768"}, 86567656, 17.564},
    };
    for (int i = 0; i < COUNT_OF(nets); i++) {
        Model *model = build(nets[i].path, nets[i].overrides, *state);
        int64_t parameters = 0;
        double operations = 0;
        for (int index = 0; index < net_layer_count(model->net); index++) {
            LayerReport layer = net_layer_report(model->net, index);
            parameters += layer.parameters;
            if (layer.parameters > 0 && strcmp(layer.type, "layernorm") != 0)
                operations += layer.forward_flops / 2e9;
        }
        assert_int_equal(parameters, nets[i].parameters);
        if (fabs(operations - nets[i].operations) > 0.0005)
            FAIL_TEST("%s has %.4f billion multiply-adds, not %.3f", nets[i].path, operations,
                      nets[i].operations);
        model_destroy(model);
    }
}

/* With the cfg's optimizer, on one batch of noise, at a rate from early in a warm-up. */
static void assert_learns(const char *path, Device *device) {
    enum { SEED = 1, MAX_STEPS = 20 };
    Model *model =
        build(path, (const char *[]){"width=32", "height=32", "batch=8", "subdivisions=1", nullptr}, device);
    Error error;
    TrainSettings settings;
    assert_succeeds(train_settings_read(&model->config->sections[0], &settings, &error), error);
    settings.policy = POLICY_CONSTANT;
    settings.burn_in = 0;
    settings.learning_rate /= 10;
    assert_succeeds(net_allocate(model->net, &error), error);
    net_initialize(model->net, SEED);
    Stepper stepper;
    assert_succeeds(stepper_open(&stepper, model->net, device, &settings, &error), error);
    model->task->invent_targets(model, SEED);
    Random random = random_stream(SEED, RANDOM_SYNTHETIC, 0);
    float *input = net_input(model->net);
    for (int64_t i = 0, count = shape_count(net_input_shape(model->net)); i < count; i++)
        input[i] = random_normal(&random);

    StepResult first, latest;
    assert_succeeds(stepper_step(&stepper, &first, &error), error);
    do {
        assert_succeeds(stepper_step(&stepper, &latest, &error), error);
        if (!latest.finite || stepper.steps > MAX_STEPS)
            FAIL_TEST("%s: the loss went from %g to %g in %d steps", path, first.loss, latest.loss,
                      (int)stepper.steps);
    } while (latest.loss > 0.6 * first.loss);
    stepper_close(&stepper);
    model_destroy(model);
}

static void every_cfg_learns(void **state) {
    glob_t found;
    assert_int_equal(glob("cfg/*.cfg", 0, nullptr, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        assert_learns(found.gl_pathv[i], *state);
    globfree(&found);
}

static int open_device(void **state) {
    Error error;
    *state = cpu_open(2, nullptr, TYPE_F32, &error);
    return *state ? 0 : -1;
}

static int close_device(void **state) {
    device_close(*state);
    return 0;
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_match_torchvision),
        cmocka_unit_test(every_cfg_learns),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
