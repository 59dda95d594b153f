/* Dropout has no twin in PyTorch, so its mask is read off the softmax of logits that are all 1 before it. */
#include "support/testing.h"
#include "support/trial.h"

#include <math.h>

enum { BATCH = 41, WIDTH = 1003, COUNT = BATCH * WIDTH };
constexpr double DROPPED = 0.3;
static const char CFG[] = "[net]\ninputs=1\n[connected]\noutput=1003\nactivation=linear\n"
                          "[dropout]\nprobability=0.3\n[softmax]\n";

/* Sample n is of class n. */
static Trial open_trial(Setup setup, NetMode mode) {
    Trial trial = trial_open("dropout", CFG, 0, setup, 0);
    const Parameters *parameters = net_parameters(trial.net);
    for (int i = 0; i < parameters->count; i++)
        for (int j = 0; j < WIDTH; j++)
            parameters->values[parameters->list[i].offset + j] = 0.5F;
    trial_plan(&trial, mode, BATCH);
    for (int i = 0; i < COUNT; i++) {
        net_input(trial.net)[i / WIDTH] = 1;
        net_targets(trial.net)[i] = i % WIDTH == i / WIDTH ? 1 : 0;
    }
    return trial;
}

static void draw_mask(const Trial *trial, const Pass *pass, bool *kept) {
    net_forward(trial->net, pass);
    for (int i = 0; i < COUNT; i++)
        kept[i] = net_output(trial->net)[i] > 1.0F / WIDTH;
}

static void expect_share(const Trial *trial, const char *what, int hits, int count, double chance) {
    if (fabs(hits - count * chance) > 5 * sqrt(count * chance * (1 - chance)))
        FAIL_TEST("%s: %s %d of %d, expected about %.0f", trial->label, what, hits, count, count * chance);
}

static void expect_independent(const Trial *trial, const char *what, const bool *a, const bool *b,
                               int count) {
    int both = 0;
    for (int i = 0; i < count; i++)
        both += !a[i] && !b[i];
    expect_share(trial, what, both, count, DROPPED * DROPPED);
}

static void masks_are_independent_and_follow_from_the_pass(void **) {
    static bool first[COUNT];
    static bool other[COUNT];
    for (int i = 0; i < setup_count(); i++) {
        Trial trial = open_trial(setup_at(i), NET_TRAIN);
        draw_mask(&trial, &(Pass){.seed = 1, .index = 7}, i == 0 ? first : other);
        if (i > 0)
            assert_memory_equal(first, other, sizeof first);
        int dropped = 0;
        for (int j = 0; j < COUNT; j++)
            dropped += !first[j];
        expect_share(&trial, "dropped", dropped, COUNT, DROPPED);
        expect_independent(&trial, "neighbours share", first, first + 1, COUNT - 1);
        expect_independent(&trial, "samples share", first, first + WIDTH, COUNT - WIDTH);
        draw_mask(&trial, &(Pass){.seed = 1, .index = 8}, other);
        expect_independent(&trial, "passes share", first, other, COUNT);
        draw_mask(&trial, &(Pass){.seed = 2, .index = 7}, other);
        expect_independent(&trial, "seeds share", first, other, COUNT);
        trial_close(&trial);
    }
}

static void values_and_gradients_are_scaled_where_kept(void **) {
    static bool kept[COUNT];
    for (int i = 0; i < setup_count(); i++) {
        Trial trial = open_trial(setup_at(i), NET_TRAIN);
        Pass pass = {.scored = true, .seed = 3, .index = 1, .loss_scale = 1};
        draw_mask(&trial, &pass, kept);
        const float *output = net_output(trial.net);
        double expected[WIDTH] = {};
        for (int j = 0; j < COUNT; j++) {
            if (j % WIDTH > 0)
                assert_float_equal(logf(output[j] / output[j - 1]), ((kept[j] - kept[j - 1]) / (1 - DROPPED)),
                                   1e-4);
            expected[j % WIDTH] += kept[j] / (1 - DROPPED) * (output[j] - net_targets(trial.net)[j]);
        }
        net_backward(trial.net, &pass);
        const Parameters *parameters = net_parameters(trial.net);
        for (int j = 0; j < WIDTH; j++)
            assert_float_equal(parameters->gradients[parameters->list[0].offset + j], expected[j], 1e-5);
        trial_close(&trial);
    }
}

static void prediction_drops_nothing(void **) {
    Trial trial = open_trial(setup_at(setup_count() - 1), NET_PREDICT);
    net_forward(trial.net, &(Pass){.seed = 1});
    for (int i = 0; i < COUNT; i++)
        assert_float_equal(net_output(trial.net)[i], (1.0F / WIDTH), 1e-7);
    trial_close(&trial);
}

static void entirety_is_one_draw_for_both_ways(void **) {
    enum { PASSES = 300, VALUES = 3 * 37 };
    const char *cfg = "[net]\ninputs=37\n[dropout]\nprobability=0.3\nentirety=1\n";
    for (int i = 0; i < setup_count(); i++) {
        Trial trial = trial_open("entirety", cfg, 0, setup_at(i), 0);
        trial_plan(&trial, NET_GRADIENTS, 3);
        NetInput input = net_input_at(trial.net, 0);
        NetOutput output = net_output_at(trial.net, 0);
        for (int j = 0; j < VALUES; j++)
            input.values[j] = output.gradient[j] = 1;
        int dropped = 0;
        for (Pass pass = {.seed = 1}; pass.index < PASSES; pass.index++) {
            net_forward(trial.net, &pass);
            net_backward(trial.net, &pass);
            double expected = output.values[0] == 0 ? 0 : 1 / (1 - DROPPED);
            dropped += expected == 0;
            for (int j = 0; j < VALUES; j++) {
                assert_float_equal(output.values[j], expected, 1e-6);
                assert_float_equal(input.gradient[j], expected, 1e-6);
            }
        }
        expect_share(&trial, "dropped", dropped, PASSES, DROPPED);
        trial_close(&trial);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_are_independent_and_follow_from_the_pass),
        cmocka_unit_test(values_and_gradients_are_scaled_where_kept),
        cmocka_unit_test(prediction_drops_nothing),
        cmocka_unit_test(entirety_is_one_draw_for_both_ways),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
