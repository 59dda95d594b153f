/* Training with lssc=1. The code itself is checked with the [lssc] layer, in test_operators. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdlib.h>

enum { BATCH = 4 };

#define CONV "[conv] filters=17 size=3 pad=1 "
#define NORMED CONV "batch_normalize=1 "
#define HEAD "[avgpool]\n[connected] name=head output=3 activation=linear\n[softmax]\n"
#define RESIDUAL NORMED "activation=relu\n" NORMED "activation=linear\n[shortcut] from=-3 activation=relu\n"

static Trial open_trial(const char *layers, bool lssc, Setup setup) {
    char *cfg = format_text("[net] channels=3 height=22 width=17 lssc=%d\n%s", lssc, layers);
    Trial trial = trial_open("lssc", cfg, 0, setup, 1);
    free(cfg);
    return trial;
}

/* The second step finds the memory used. */
static Trial after_two_steps(const char *layers, bool lssc, Setup setup) {
    Trial trial = open_trial(layers, lssc, setup);
    trial_plan(&trial, NET_TRAIN, BATCH);
    for (int step = 0; step < 2; step++) {
        trial_feed(&trial, step, 0);
        for (int i = 0; i < 3 * BATCH; i++)
            net_targets(trial.net)[i] = i % 3 == 0 ? 1 : 0;
        Pass pass = {.scored = true, .loss_scale = 1};
        net_forward(trial.net, &pass);
        net_backward(trial.net, &pass);
    }
    return trial;
}

static const Parameter *find(const Trial *trial, const char *name) {
    const Parameters *parameters = net_parameters(trial->net);
    for (int i = 0; i < parameters->count; i++)
        if (strcmp(parameters->list[i].name, name) == 0)
            return &parameters->list[i];
    FAIL_TEST("there is no %s", name);
}

static double cosine_of_gradients(const Trial *one, const Trial *other, const Parameter *parameter) {
    const float *a = net_parameters(one->net)->gradients, *b = net_parameters(other->net)->gradients;
    double ab = 0, aa = 0, bb = 0;
    for (int64_t i = parameter->offset; i < parameter->offset + parameter->count; i++) {
        ab += (double)a[i] * b[i];
        aa += (double)a[i] * a[i];
        bb += (double)b[i] * b[i];
    }
    return ab / sqrt(aa * bb);
}

static void forward_is_exact_and_gradients_keep_their_direction(void **) {
    const char *layers =
        NORMED "activation=relu\n[maxpool] stride=2\n" RESIDUAL CONV "activation=swish\n" HEAD;
    for (int i = 0; i < setup_count(); i++) {
        Trial exact = after_two_steps(layers, false, setup_at(i)),
              lossy = after_two_steps(layers, true, setup_at(i));
        assert_memory_equal(net_losses(exact.net), net_losses(lossy.net), sizeof(float[BATCH]));
        const char *const names[] = {"0.weight", "2.weight", "3.weight", "3.norm.weight", "5.weight"};
        for (int j = 0; j < COUNT_OF(names); j++) {
            double cosine = cosine_of_gradients(&exact, &lossy, find(&exact, names[j]));
            if (!(cosine > 0.6 && cosine < 1 - 1e-7))
                FAIL_TEST("%s: %s has a cosine of %.9f", lossy.label, names[j], cosine);
        }
        trial_close(&exact);
        trial_close(&lossy);
    }
}

/* Given the gradient of its output, that of a layer's weights depends on nothing but its input. */
static void backward_sees_what_the_layer_shows(void **) {
    const char *stored = CONV "activation=linear\n" CONV "name=op activation=linear\n";
    const char *shown = CONV "activation=linear\n[lssc]\n" CONV "name=op activation=linear\n";
    for (int i = 0; i < setup_count(); i++) {
        Trial trials[] = {open_trial(stored, true, setup_at(i)), open_trial(shown, false, setup_at(i))};
        for (Trial *trial = trials; trial < trials + 2; trial++) {
            trial_plan(trial, NET_GRADIENTS, BATCH);
            trial_feed(trial, 0, 0);
            NetOutput output = net_output_at(trial->net, 0);
            Values gradient = seeded_values(1, "gradient", shape_count(output.shape));
            tensor_from_pytorch(output.shape, gradient.items, output.gradient);
            free(gradient.items);
            net_forward(trial->net, &(Pass){});
            net_backward(trial->net, &(Pass){});
        }
        const Parameter *weight = find(trials, "op.weight");
        assert_memory_equal(net_parameters(trials[0].net)->gradients + weight->offset,
                            net_parameters(trials[1].net)->gradients + weight->offset,
                            (size_t)weight->count * sizeof(float));
        trial_close(&trials[0]);
        trial_close(&trials[1]);
    }
}

static void a_deep_net_needs_less_than_half_the_memory(void **) {
    const char *layers = NORMED
        "activation=relu\n" RESIDUAL RESIDUAL RESIDUAL RESIDUAL RESIDUAL RESIDUAL RESIDUAL RESIDUAL HEAD;
    size_t bytes[2];
    for (int lssc = 0; lssc < 2; lssc++) {
        Trial trial = open_trial(layers, lssc, setup_at(1));
        Error error;
        assert_succeeds(net_measure(trial.net, NET_TRAIN, 256, &bytes[lssc], &error), error);
        trial_close(&trial);
    }
    assert_in_range(bytes[1], 1, bytes[0] / 2);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forward_is_exact_and_gradients_keep_their_direction),
        cmocka_unit_test(backward_sees_what_the_layer_shows),
        cmocka_unit_test(a_deep_net_needs_less_than_half_the_memory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
