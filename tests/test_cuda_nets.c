/* Whole nets on CUDA, in f32 and bf16, against the CPU in f32, which test_pytorch checks. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "train/step.h"

#include <math.h>
#include <stdlib.h>

static Setup cpu_setup() {
    return (Setup){cpu_instruction_sets()[0], 1, true};
}

static double length_of(Values values) {
    double squares = 0;
    for (int64_t at = 0; at < values.count; at++)
        squares += (double)values.items[at] * values.items[at];
    return sqrt(squares);
}

/* The difference's length, as a share of the expected length or of `least`. Frees both. */
static double relative_error(Values actual, Values expected, double least) {
    for (int64_t at = 0; at < actual.count; at++)
        actual.items[at] -= expected.items[at];
    double error = length_of(actual) / fmax(length_of(expected), least);
    free(actual.items);
    free(expected.items);
    return error;
}

static void expect_within(const Trial *trial, const char *what, double error, double tolerance) {
    if (!(error <= tolerance))
        FAIL_TEST("%s in %s: %s is off by %g", trial->label,
                  trial->device->precision == TYPE_BF16 ? "bf16" : "f32", what, error);
}

/* A tensor that is zero but for rounding is judged by the length of them all. */
static double compare_parameters(const Trial *gpu, const Trial *cpu, bool gradients, double tolerance) {
    const Parameters *actual = net_parameters(gpu->net), *expected = net_parameters(cpu->net);
    float *given = gradients ? actual->gradients : actual->values;
    float *wanted = gradients ? expected->gradients : expected->values;
    double least = length_of((Values){wanted, expected->floats}) / 100, worst = 0;
    for (const Parameter *each = expected->list; each < expected->list + expected->count; each++) {
        if (gradients && each->rate == 0)
            continue;
        double error = relative_error(parameter_values(each, given), parameter_values(each, wanted), least);
        expect_within(gpu, each->name, error, tolerance);
        worst = fmax(worst, error);
    }
    return worst;
}

static void feed(Trial *trial, int batch_index) {
    trial_feed(trial, batch_index, 0);
    Shape shape = net_output_shape(trial->net);
    int64_t classes = shape_sample_count(shape);
    for (int64_t at = 0; at < shape_count(shape); at++)
        net_targets(trial->net)[at] = at % classes == at / classes % classes ? 1 : 0;
}

/* ---- Passes ---- */

typedef struct {
    const char *name;
    int batch;
    bool has_kinks; /* rounding flips some ReLUs and maxima, which moves whole gradients */
    const char *cfg;
} Design;

#define IMAGE(channels, height, width) "[net] channels=" #channels " height=" #height " width=" #width "\n"
#define CONV(filters, keys) "[conv] filters=" #filters " pad=1 " keys "\n"
#define NORMED(filters, keys) CONV(filters, "batch_normalize=1 " keys)
#define HEAD "[connected] output=5 activation=linear\n[cost] type=sse\n"

/* clang-format off */
#define RESNET(narrow, wide, activation) \
    NORMED(narrow, "size=3 activation=" activation) \
    NORMED(narrow, "size=3 activation=" activation) \
    NORMED(narrow, "size=3 activation=linear") \
    "[shortcut] name=block from=-3 activation=" activation "\n" \
    NORMED(wide, "size=3 stride=2 activation=" activation) \
    NORMED(wide, "size=1 name=main activation=linear") \
    NORMED(wide, "size=1 stride=2 input=block activation=linear") \
    "[shortcut] from=main activation=" activation "\n" HEAD

#define ROUTES(one, other) \
    NORMED(one, "size=3 name=a activation=swish") \
    CONV(other, "size=1 name=b activation=tanh") \
    "[route] layers=a,b,a\n" \
    NORMED(16, "size=1 name=c activation=mish") \
    "[route] layers=c groups=2 group_id=1\n[local_avgpool] size=2 stride=2\n[upsample] stride=2\n" \
    CONV(16, "size=3 activation=linear") \
    "[shortcut] from=c\n" HEAD

static const Design designs[] = {
    {"resnet", 4, true, IMAGE(3, 12, 10) RESNET(8, 24, "relu")},
    {"smooth resnet", 4, false, IMAGE(3, 12, 10) RESNET(8, 24, "swish")},
    {"odd resnet", 3, false, IMAGE(5, 9, 7) RESNET(7, 13, "tanh")},
    {"routes", 3, false, IMAGE(8, 6, 10) ROUTES(8, 24)},
    {"odd routes", 3, false, IMAGE(3, 6, 10) ROUTES(5, 16)},
    {"pooled", 4, true, IMAGE(3, 16, 14)
        NORMED(16, "size=3 activation=relu") "[maxpool] size=2 stride=2\n"
        CONV(24, "size=3 activation=linear") "[maxpool] size=3 stride=2\n[batchnorm] activation=leaky\n"
        NORMED(9, "size=1 activation=relu") "[maxpool] size=2 stride=1\n" HEAD},
    {"depthwise", 4, false, IMAGE(8, 9, 9)
        NORMED(24, "size=1 activation=swish") NORMED(24, "size=3 groups=24 stride=2 activation=swish")
        NORMED(16, "size=3 groups=2 dilation=2 activation=linear") "[avgpool]\n" HEAD},
    {"transposed", 2, false, IMAGE(8, 5, 4)
        CONV(16, "size=1 activation=tanh")
        "[deconv] filters=8 size=4 stride=2 padding=1 batch_normalize=1 activation=swish\n"
        "[deconv] filters=3 size=3 stride=2 activation=tanh\n" HEAD},
    {"many slots and tiles", 5, false, IMAGE(2, 11, 13)
        NORMED(136, "size=1 activation=swish") NORMED(136, "size=3 groups=136 activation=linear")
        "[shortcut] from=-2 activation=tanh\n" NORMED(264, "size=1 groups=8 stride=2 activation=swish")
        NORMED(131, "size=1 stride=2 activation=tanh") HEAD},
    {"among f32 layers", 3, false, IMAGE(3, 8, 8)
        NORMED(16, "size=3 name=a activation=swish") "[groupnorm] groups=2\n[dropout] probability=0.2\n"
        CONV(16, "size=3 name=b activation=tanh") CONV(16, "size=3 share=b activation=tanh")
        "[eltwise] op=mul from=a\n" HEAD},
};
/* clang-format on */

static void run_pass(Trial *trial, int batch, int part) {
    Pass pass = {
        .scored = true, .index = (uint64_t)part, .loss_scale = 1 / (float)batch, .accumulate = part > 0};
    feed(trial, part);
    net_forward(trial->net, &pass);
    net_backward(trial->net, &pass);
}

static void compare_outputs(const Trial *gpu, const Trial *cpu, double tolerance) {
    expect_within(gpu, "the output", relative_error(trial_output(gpu), trial_output(cpu), 0), tolerance);
}

/* bf16 rounds by up to 0.4% at each layer. */
static void check_design(const Design *design, Setup setup) {
    bool is_narrow = setup.precision == TYPE_BF16;
    double tolerance = is_narrow ? 0.06 : 1e-4;
    Trial trials[] = {trial_open(design->name, design->cfg, 0, setup, 1),
                      trial_open(design->name, design->cfg, 0, cpu_setup(), 1)};
    for (Trial *trial = trials; trial < trials + 2; trial++) {
        trial_plan(trial, NET_TRAIN, design->batch);
        for (int part = 0; part < 2; part++)
            run_pass(trial, design->batch, part);
    }
    compare_outputs(&trials[0], &trials[1], tolerance);
    compare_parameters(&trials[0], &trials[1], false, tolerance);
    double worst =
        compare_parameters(&trials[0], &trials[1], true, is_narrow && design->has_kinks ? 0.35 : tolerance);
    assert_true(!is_narrow || worst > 1e-4); /* or nothing ran in bf16 */
    /* The second prediction is a replay. */
    for (Trial *trial = trials; trial < trials + 2; trial++) {
        trial_plan(trial, NET_PREDICT, design->batch - 1);
        for (int batch_index = 0; batch_index < 2; batch_index++) {
            feed(trial, batch_index);
            net_forward(trial->net, &(Pass){});
        }
    }
    compare_outputs(&trials[0], &trials[1], tolerance);
    trial_close(&trials[0]);
    trial_close(&trials[1]);
}

static void passes_match_the_cpus(void **state) {
    const char *cuda = cuda_setup().instruction_set;
    const Setup setups[] = {{cuda, 1, .fused = true, .buffers_apart = true, TYPE_F32},
                            {cuda, 1, .fused = true, .buffers_apart = false, TYPE_BF16},
                            {cuda, 1, .fused = true, .buffers_apart = true, TYPE_BF16},
                            {cuda, 1, .fused = false, .buffers_apart = false, TYPE_BF16}};
    for (int index = 0; index < COUNT_OF(setups); index++)
        check_design(*state, setups[index]);
}

/* ---- Training ---- */

enum { STEPS = 8 };

/* The rate rises and then falls, and each pass has other samples and drops other values. */
static const char TRAINED[] =
    "[net] channels=3 height=6 width=6 batch=8 max_batches=8\n"
    "policy=poly power=1 burn_in=3 decay=0.01 ema_alpha=0.5 %s\n"
    "[conv] filters=8 size=3 pad=1 batch_normalize=1 activation=swish\n"
    "[conv] filters=16 size=3 pad=1 stride=2 batch_normalize=1 activation=tanh\n"
    "[dropout] probability=0.3\n[connected] output=4 activation=linear\n[softmax]\n";

static bool fill_batch(void *trial, int64_t pass, Error *) {
    feed(trial, (int)pass);
    return true;
}

static Trial train(const char *keys, Setup setup, double losses[STEPS]) {
    char *cfg = format_text(TRAINED, keys);
    Trial trial = trial_open(keys, cfg, 0, setup, 1);
    free(cfg);
    Error error;
    TrainSettings settings;
    Stepper stepper;
    assert_succeeds(train_settings_read(trial.config->sections, &settings, &error), error);
    assert_succeeds(stepper_open(&stepper, trial.net, trial.device, &settings, &error), error);
    stepper.fill = fill_batch;
    stepper.context = &trial;
    for (int step = 0; step < STEPS; step++) {
        StepResult result;
        assert_succeeds(stepper_step(&stepper, &result, &error), error);
        assert_true(result.finite);
        losses[step] = result.loss;
    }
    assert_succeeds(stepper_fetch(&stepper, &error), error);
    stepper_close(&stepper);
    return trial;
}

static void check_training(const char *keys, ElementType precision, double tolerance) {
    Setup setup = cuda_setup();
    setup.precision = precision;
    double expected[STEPS], actual[STEPS];
    Trial cpu = train(keys, cpu_setup(), expected), gpu = train(keys, setup, actual);
    for (int step = 0; step < STEPS; step++)
        expect_within(&gpu, "a loss", fabs(actual[step] / expected[step] - 1), tolerance);
    compare_parameters(&gpu, &cpu, false, tolerance);
    trial_close(&cpu);
    trial_close(&gpu);
}

static void training_follows_the_cpus_step_by_step(void **) {
    const char *const choices[] = {
        "optimizer=sgd learning_rate=0.1",
        "optimizer=sgd learning_rate=0.1 nesterov=1 subdivisions=4 clip_norm=1",
        "optimizer=adam learning_rate=0.02 eps=1e-3 subdivisions=2",
        "optimizer=adamw learning_rate=0.02 eps=1e-3 amsgrad=1 clip_value=0.1",
        "optimizer=rmsprop learning_rate=0.002 eps=1e-3",
        "optimizer=lamb learning_rate=0.05 eps=1e-3",
        "optimizer=muon learning_rate=0.02 subdivisions=2",
    };
    for (int index = 0; index < COUNT_OF(choices); index++) {
        check_training(choices[index], TYPE_F32, 1e-4);
        check_training(choices[index], TYPE_BF16, 0.03);
    }
}

int main() {
    struct CMUnitTest tests[1 + COUNT_OF(designs)] = {
        cmocka_unit_test(training_follows_the_cpus_step_by_step)};
    for (int index = 0; index < COUNT_OF(designs); index++)
        tests[1 + index] = (struct CMUnitTest){designs[index].name, passes_match_the_cpus,
                                               .initial_state = (void *)&designs[index]};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
