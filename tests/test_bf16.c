/* bf16 against f32, which test_pytorch checks. Instruction sets without bf16 run its plain C definition. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"

#include <stdlib.h>

/* Of a tensor's largest value. bf16 rounds by up to 0.4%, which Winograd's transforms magnify. */
constexpr float OUTPUT_TOLERANCE = 0.015F;
constexpr float GRADIENT_TOLERANCE = 0.05F;

typedef struct {
    int batch, side, channels;
    const char *layer;
} Design;

/* Odd depths and cell counts leave half a pair over, and few cells under many columns go by columns. */
static const Design designs[] = {
    {3, 9, 67, "[conv] filters=71 size=1"},
    {2, 13, 33, "[conv] filters=65 size=3 stride=2 pad=1"},
    {2, 17, 3, "[conv] filters=64 size=7 stride=2 pad=1"},
    {5, 11, 97, "[conv] filters=99 size=3 pad=1"},
    {3, 9, 67, "[conv] filters=69 size=5 pad=1"},
    {3, 3, 131, "[conv] filters=133 size=3 pad=1"},
    {2, 7, 130, "[conv] filters=134 size=3 pad=1 dilation=2 groups=2"},
    {37, 1, 601, "[connected] output=131"},
};

typedef struct {
    Values predicted, output, *gradients;
    int count;
} Outcome;

static bool can_run_bf16(const char *instruction_set) {
    if (strcmp(instruction_set, "generic") == 0 || strcmp(instruction_set, "avx2") == 0)
        return true;
    Error error;
    Device *device = cpu_open(1, instruction_set, TYPE_BF16, &error);
    assert_succeeds(device, error);
    bool can = device->precision == TYPE_BF16;
    device_close(device);
    return can;
}

static Values run_forward(Trial *trial, NetMode mode, int batch, const Pass *pass) {
    trial_plan(trial, mode, batch);
    trial_feed(trial, 0, 0);
    int64_t count = shape_count(net_output_shape(trial->net));
    Values targets = seeded_values(1, "targets", count);
    memcpy(net_targets(trial->net), targets.items, (size_t)count * sizeof(float));
    free(targets.items);
    net_forward(trial->net, pass);
    return trial_output(trial);
}

/* The depthwise layer in front has weights whose gradient shows that of the input. */
static Outcome run_design(Design design, Setup setup, ElementType precision) {
    char *cfg = format_text("[net] width=%d height=%d channels=%d\n"
                            "[conv] filters=%d groups=%d size=1 activation=linear\n"
                            "%s activation=linear\n[cost] type=sse\n",
                            design.side, design.side, design.channels, design.channels, design.channels,
                            design.layer);
    Trial trial = trial_open(design.layer, cfg, 0, setup, 1);
    trial.device->precision = precision;
    Pass pass = {.scored = true, .loss_scale = 1};
    Outcome outcome = {.predicted = run_forward(&trial, NET_PREDICT, design.batch, &pass)};
    outcome.output = run_forward(&trial, NET_TRAIN, design.batch, &pass);
    net_backward(trial.net, &pass);
    const Parameters *parameters = net_parameters(trial.net);
    for (int i = 0; i < parameters->count; i++)
        APPEND(outcome.gradients, outcome.count,
               parameter_values(&parameters->list[i], parameters->gradients));
    trial_close(&trial);
    free(cfg);
    return outcome;
}

/* As a share of the largest expected value. Frees both. */
static float worst_error(Values actual, Values expected) {
    float largest = 0;
    float worst = 0;
    for (int64_t i = 0; i < expected.count; i++) {
        largest = fmaxf(largest, fabsf(expected.items[i]));
        worst =
            isfinite(actual.items[i]) ? fmaxf(worst, fabsf(actual.items[i] - expected.items[i])) : INFINITY;
    }
    free(actual.items);
    free(expected.items);
    return worst / largest;
}

static void check_design(Design design, Setup setup) {
    Outcome exact = run_design(design, setup, TYPE_F32);
    Outcome rounded = run_design(design, setup, TYPE_BF16);
    float output =
        fmaxf(worst_error(rounded.predicted, exact.predicted), worst_error(rounded.output, exact.output));

    float gradient = 0;
    for (int i = 0; i < MIN(exact.count, rounded.count); i++)
        gradient = fmaxf(gradient, worst_error(rounded.gradients[i], exact.gradients[i]));
    free(exact.gradients);
    free(rounded.gradients);
    /* No error at all would mean that nothing ran in bf16. */
    if (output > OUTPUT_TOLERANCE || gradient > GRADIENT_TOLERANCE || gradient < 1e-4F)
        FAIL_TEST("%s (%s, threads=%d): outputs are off by %g, and gradients by %g", design.layer,
                  setup.instruction_set, setup.threads, output, gradient);
}

static void results_differ_only_by_rounding(void **) {
    int checked = 0;
    for (int i = 0; i < setup_count(); i++) {
        if (!setup_at(i).fused || setup_is_cuda(setup_at(i)) || !can_run_bf16(setup_at(i).instruction_set))
            continue;
        for (int design = 0; design < COUNT_OF(designs); design++, checked++)
            check_design(designs[design], setup_at(i));
    }
    if (checked == 0)
        skip();
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(results_differ_only_by_rounding)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
