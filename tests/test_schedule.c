/* Learning rates against darknet's formulas and PyTorch's schedulers, and the rules for a run's length. */
#include "support/testing.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "train/length.h"
#include "train/schedule.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLES = 1000 };

static Error error;

/* `overrides` are separated by spaces. */
static bool resolve(const char *keys, const char *overrides, TrainSettings *settings) {
    char *text = format_text("[net]\nlearning_rate=0.5\nbatch=64\n%s\n[softmax]\n", keys);
    Config *config = config_parse(text, "a.cfg", &error);
    assert_succeeds(config, error);
    WrittenLength written = length_as_written(&config->sections[0]);
    char *words = format_text("%s", overrides);
    for (char *rest = words; rest && *rest;)
        assert_succeeds(config_override(config, strsep(&rest, " "), &error), error);
    bool resolved = length_resolve(&config->sections[0], written, SAMPLES, settings, &error);
    config_destroy(config);
    free(words);
    free(text);
    return resolved;
}

static TrainSettings settings_of(const char *keys, const char *overrides) {
    TrainSettings settings;
    assert_succeeds(resolve(keys, overrides, &settings), error);
    return settings;
}

static void expect_rate(const char *keys, int step, double expected) {
    TrainSettings settings = settings_of(keys, "");
    double rate = schedule_rate(&settings, step);
    if (!(fabs(rate - expected) <= 1e-6 * expected))
        FAIL_TEST("%s\nstep %d: %.9g, not %.9g", keys, step, rate, expected);
}

static void expect_refusal(const char *keys, const char *overrides, const char *message) {
    TrainSettings settings;
    assert_false(resolve(keys, overrides, &settings));
    assert_contains(error.message, message);
}

static void burn_in_comes_before_every_policy(void **) {
    const char *keys = "max_batches=100\nburn_in=10\npolicy=steps\nsteps=2\nscales=0.5";
    expect_rate(keys, 1, 0.5 * 1e-4);
    expect_rate(keys, 9, 0.5 * 0.6561);
    expect_rate(keys, 10, 0.25);
    TrainSettings settings = settings_of(keys, "");
    assert_true(schedule_warming_up(&settings, 9));
    assert_false(schedule_warming_up(&settings, 10));
}

static void darknets_policies_keep_their_meaning(void **) {
    expect_rate("max_batches=100", 100, 0.5);
    expect_rate("max_batches=100\npolicy=step\nstep=10\nscale=0.5", 9, 0.5);
    expect_rate("max_batches=100\npolicy=step\nstep=10\nscale=0.5", 20, 0.125);
    expect_rate("max_batches=100\npolicy=steps\nsteps=-1,10,20\nscales=0.1,10,0.5", 9, 0.05);
    expect_rate("max_batches=100\npolicy=steps\nsteps=-1,10,20\nscales=0.1,10,0.5", 20, 0.25);
    expect_rate("max_batches=100\npolicy=steps\nsteps=30,10\nscales=0.1,0.1", 20, 0.5);
    expect_rate("max_batches=100\npolicy=poly", 50, 0.5 / 16);
    expect_rate("max_batches=100\npolicy=poly\npower=1", 100, 0);
    expect_rate("max_batches=100\npolicy=exp\ngamma=0.5", 3, 0.0625);
    expect_rate("max_batches=100\npolicy=sigmoid\ngamma=0.5\nstep=10", 12, 0.5 / (1 + M_E));
}

static void sgdr_restarts_in_growing_cycles(void **) {
    const char *keys = "max_batches=100\npolicy=sgdr\nsgdr_cycle=10\nlearning_rate_min=0.1";
    const int middles[] = {5, 20, 50};
    const int ends[] = {10, 30, 70};
    for (int cycle = 0; cycle < 3; cycle++) {
        expect_rate(keys, middles[cycle], 0.3);
        expect_rate(keys, ends[cycle], 0.1);
    }
    expect_rate("max_batches=100\npolicy=sgdr\nsgdr_cycle=10\nsgdr_mult=1", 40, 1e-5);
    expect_rate("max_batches=100\npolicy=sgdr", 50, 0.250005);
}

static void cosine_and_onecycle_match_pytorch(void **) {
    /* CosineAnnealingLR(T_max=6, eta_min=0.1) */
    const double cosine[] = {0.5, 0.47320508, 0.4, 0.3, 0.2, 0.12679492};
    for (int i = 0; i < COUNT_OF(cosine); i++) {
        expect_rate("max_batches=6\npolicy=cosine\nlearning_rate_min=0.1", i + 1, cosine[i]);
        expect_rate("max_batches=9\nburn_in=3\npolicy=cosine\nlearning_rate_min=0.1", i + 4, cosine[i]);
    }
    /* OneCycleLR(max_lr=0.5, total_steps=10, pct_start=0.35) */
    const double onecycle[] = {0.02,       0.18583592, 0.45416408, 0.49273548,  0.43712794,
                               0.33865187, 0.21986695, 0.10798538, 0.028637879, 2e-06};
    for (int i = 0; i < COUNT_OF(onecycle); i++)
        expect_rate("max_batches=10\npolicy=onecycle\npeak=0.35", i + 1, onecycle[i]);
    expect_rate("max_batches=1\npolicy=onecycle", 1, 0.5);
}

static void epochs_are_a_stream_of_full_batches(void **) {
    assert_int_equal(settings_of("epochs=1", "").max_batches, 16);
    assert_int_equal(settings_of("epochs=8", "").max_batches, 125);
}

static void a_length_on_the_command_line_scales_the_schedule(void **) {
    const char *keys = "max_batches=1000\nburn_in=80\npolicy=steps\nsteps=-1,800,904\nscales=1,.1,.1";
    TrainSettings settings = settings_of(keys, "epochs=8");
    assert_int_equal(settings.max_batches, 125);
    assert_int_equal(settings.burn_in, 10);
    assert_memory_equal(settings.steps.items, ((double[]){-1, 100, 113}), 3 * sizeof(double));

    settings = settings_of(keys, "burn_in=80 max_batches=500");
    assert_int_equal(settings.burn_in, 80);
    assert_int_equal(settings.steps.items[1], 400);

    assert_int_equal(settings_of("epochs=8\nburn_in=25", "max_batches=250").burn_in, 50);
    assert_int_equal(settings_of("epochs=8\nburn_in=25", "epochs=16").burn_in, 50);
    assert_int_equal(settings_of("burn_in=25", "epochs=16").burn_in, 25);
}

static void the_floor_yields_to_the_command_line(void **) {
    const char *keys = "epochs=8\nmin_batches=240\nburn_in=25";
    assert_int_equal(settings_of(keys, "").epochs, 16);
    assert_int_equal(settings_of(keys, "epochs=8").max_batches, 125);
    assert_int_equal(settings_of(keys, "max_batches=7").max_batches, 7);
    assert_int_equal(settings_of(keys, "batch=8").epochs, 8);
}

static void contradictions_are_refused_with_their_line(void **) {
    expect_refusal("", "", "a.cfg:1: there is nothing to train without a length");
    expect_refusal("epochs=1", "max_batches=0", "without a length");
    expect_refusal("epochs=1\nmax_batches=5", "", "a.cfg:4: epochs and max_batches both");
    expect_refusal("", "epochs=1 max_batches=5", "epochs and max_batches both");
    expect_refusal("epochs=2000000000", "", "ask for fewer");
    expect_refusal("subdivisions=3\nepochs=1", "", "a.cfg:4: batch=64 is not a multiple of subdivisions=3");
    expect_refusal("policy=steps\nsteps=1,2\nscales=.1\nepochs=1", "", "there are 2 and 1");
    expect_refusal("adam=1\nepochs=1", "optimizer=lamb", "a.cfg:4: adam=1 contradicts optimizer=lamb");
    expect_refusal("nesterov=1\ndampening=0.5\nepochs=1", "", "a.cfg:5: nesterov=1 needs dampening=0");
    assert_int_equal(settings_of("adam=1\nepochs=1", "").optimizer, OPTIMIZER_ADAM);
}

static void a_small_set_does_not_spend_the_whole_run_warming_up(void **) {
    const char *keys = "epochs=1\nmin_batches=240\nburn_in=25";
    assert_int_equal(settings_of(keys, "").max_batches, 250);
    assert_int_equal(settings_of(keys, "").burn_in, 25);
    assert_int_equal(settings_of(keys, "max_batches=50").burn_in, 5);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(burn_in_comes_before_every_policy),
        cmocka_unit_test(darknets_policies_keep_their_meaning),
        cmocka_unit_test(sgdr_restarts_in_growing_cycles),
        cmocka_unit_test(cosine_and_onecycle_match_pytorch),
        cmocka_unit_test(epochs_are_a_stream_of_full_batches),
        cmocka_unit_test(a_length_on_the_command_line_scales_the_schedule),
        cmocka_unit_test(the_floor_yields_to_the_command_line),
        cmocka_unit_test(contradictions_are_refused_with_their_line),
        cmocka_unit_test(a_small_set_does_not_spend_the_whole_run_warming_up),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
