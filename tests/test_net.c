/* Building a net: what is refused, and the first weights. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "layers/catalog.h"

#include <math.h>
#include <stdlib.h>

#define IMAGE "[net]\nchannels=3\nheight=5\nwidth=6\n" /* layers start on line 5 */

static void impossible_nets_are_refused_at_the_line_to_blame(void **) {
    const struct {
        const char *cfg;
        int line;
        const char *cause;
    } cases[] = {
        {"[net]\nwidth=3\n[softmax]", 1, "needs width, height and channels"},
        {IMAGE "inputs=89\n[softmax]", 5, "inputs=89"},
        {IMAGE "[convolutinal]", 5, "did you mean 'convolutional'?"},
        {IMAGE "[conv]\nfilter=3", 6, "did you mean 'filters'?"},
        {IMAGE "[conv]\nfilters=4\ngroups=2", 7, "3 input channels"},
        {IMAGE "[conv]\nfilters=4\ngroups=3", 7, "4 filters"},
        {IMAGE "[conv]\nsize=6\nstride=2", 6, "does not fit"},
        {IMAGE "[maxpool]\nsize=6\nstride=2\npadding=0", 6, "does not fit"},
        {IMAGE "[maxpool]\nsize=2\npadding=4", 7, "nothing in them"},
        {IMAGE "[upsample]\nstride=0", 6, "stride=0"},
        {IMAGE "[upsample]\nstride=-6", 6, "stride=-6"},
        {IMAGE "[conv]\n[route]\nlayers=1", 7, "no earlier layer"},
        {IMAGE "[conv]\n[route]\nlayers=-3", 7, "no earlier layer"},
        {IMAGE "[conv]\n[route]\nlayers=0.5", 7, "no earlier layer"},
        {IMAGE "[conv]\n[upsample]\n[route]\nlayers=0,1", 8, "layer 0 (1x5x6) and layer 1 (1x10x12)"},
        {IMAGE "[conv]\n[route]\nlayers=0\ngroups=2", 8, "does not divide"},
        {IMAGE "[conv]\n[route]\nlayers=0\ngroup_id=1", 8, "group_id=1"},
        {IMAGE "[conv]\n[conv]\nstride_x=2\n[shortcut]\nfrom=0", 9, "cannot add"},
        {IMAGE "[connected]\noutput=7\n[softmax]\ngroups=2", 8, "groups=2"},
        {IMAGE "[conv]\nname=a\n[conv]\nname=a", 8, "in use on line 6"},
        {IMAGE "[conv]\nname=1", 6, "must start with a letter"},
        {IMAGE "[connected]\noutput=100000\n[connected]\noutput=100000\n[softmax]", 7, "limit"},
        {IMAGE "[upsample]\nstride=100\n[upsample]\nstride=100\n[softmax]", 7, "limit"},
        {IMAGE "[conv]\nname=stem\n[conv]\ninput=stme", 8, "did you mean 'stem'?"},
        {IMAGE "[conv]\n[conv]\ninput=0,0", 7, "takes one layer"},
        {IMAGE "[parameter]\nshape=3\ninput=-1", 7, "means nothing"},
        {IMAGE "[parameter]\nshape=3,5,6\n[shortcut]\nfrom=input", 8, "a batch of 64"},
        {IMAGE "[input]\nshape=3,5,6 batch=2\n[route]\nlayers=0,input", 8, "batches differ"},
        {IMAGE "[parameter]\nshape=3\n[softmax]", 7, "keep the batch"},
        {IMAGE "[parameter]\nshape=100000,100000", 5, "limit"},
        {IMAGE "[input]\nshape=2.5", 6, "whole numbers"},
        {IMAGE "[input]\nshape=1,1,1,1,1,1", 6, "limit is 5"},
        {IMAGE "shape=90\n[softmax]", 5, "takes the place"},
        {"[net]\nshape=5,4\n[conv]", 3, "reshape it first"},
        {IMAGE "[softmax]\nlabel_smooth_eps=0.1\n[cost]", 6, "so label_smooth_eps means nothing"},
        {IMAGE "[softmax]\ntargets=indices\nnoloss=1", 6, "so targets means nothing"},
        {IMAGE "[softmax]\nloss_weight=2\n[softmax]", 6, "while another layer reads it"},
        {IMAGE "[conv]\nname=a\nbatch_normalize=1\n[conv]\nname=a.norm", 9, "called 'a.norm.bias' too"},
        {IMAGE "[conv]\nshare=0", 6, "no earlier layer"},
        {IMAGE "[conv]\nfilters=2\n[conv]\nshare=0\nfilters=2", 8,
         "0.weight is 2x3x1x1, and this layer needs 2x2x1x1"},
        {IMAGE "[conv]\nfilters=3\n[conv]\nshare=0\nfilters=3\nbatch_normalize=1", 8,
         "no norm.weight to share"},
        {IMAGE "[conv]\nshare_index=-1", 6, "no weight to share"},
        {IMAGE "[conv]\n[avgpool]\nshare=0", 7, "no weights to share"},
        {IMAGE "[conv]\n[conv]\nshare=0\nshare_index=0", 8, "remove one"},
        {IMAGE "[conv]\nfilters=3\n[conv]\nfilters=3\nshare=0\nlearning_rate=0", 10, "one rate"},
        {IMAGE "[connected]\noutput=90\n[connected]\noutput=90\nshare=0", 9, "another order"},
        {IMAGE "[conv]", 5, "add [softmax]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i].cfg, NET_TRAIN, 64, cases[i].line, cases[i].cause);
}

/* Darknet's rule: uniform within the root of 2 / fan-in, which gives a mean square of a third of that. */
static void expect_uniform_weights(Values weights, double fan_in) {
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < weights.count; i++) {
        double unit = weights.items[i] / sqrt(2 / fan_in);
        assert_true(fabs(unit) < 1 + 1e-6);
        sum += unit;
        squares += unit * unit;
    }
    assert_true(fabs(sum / (double)weights.count) < 0.03);
    assert_true(fabs(squares / (double)weights.count - 1.0 / 3) < 0.02);
}

static void first_weights_follow_the_fan_in(void **) {
    const char *cfg = IMAGE "[conv]\nfilters=900\nsize=3\ngroups=3\nbatch_normalize=1\n[connected]\noutput=2";
    Trial trial = trial_open("first weights", cfg, 0, setup_at(0), 0);
    net_initialize(trial.net, 1);
    const Parameters *parameters = net_parameters(trial.net);
    for (int i = 0; i < parameters->count; i++) {
        const Parameter *parameter = &parameters->list[i];
        Values values = parameter_values(parameter, parameters->values);
        bool is_scale = strstr(parameter->name, ".norm.weight") || strstr(parameter->name, ".running_var");
        if (parameter->role == PARAMETER_WEIGHT)
            expect_uniform_weights(values, parameter->layer == 0 ? 3 * 3 : 900 * 3 * 4);
        else
            assert_true(values.items[values.count - 1] == (is_scale ? 1 : 0));
        free(values.items);
    }
    trial_close(&trial);
}

static void learned_tensors_start_as_asked(void **) {
    const char *cfg =
        IMAGE "[parameter]\nshape=9999\nmean=3\nspread=2\n[parameter]\nshape=9999\ninit=uniform\nspread=3";
    Trial trial = trial_open("learned tensors", cfg, 0, setup_at(0), 0);
    net_initialize(trial.net, 1);
    const Parameters *parameters = net_parameters(trial.net);
    const double means[] = {3, 0}, variances[] = {4, 3};
    for (int i = 0; i < 2; i++) {
        const float *values = parameters->values + parameters->list[i].offset;
        double squares = 0;
        for (int j = 0; j < 9999; j++)
            squares += (values[j] - means[i]) * (values[j] - means[i]);
        assert_true(fabs(squares / 9999 - variances[i]) < 0.2);
    }
    trial_close(&trial);
}

static void backward_does_only_what_some_weight_needs(void **) {
    const char *cfg =
        IMAGE "[conv]\n[conv]\nstopbackward=1\n[conv]\n[conv]\nlearning_rate=0\n[conv]\n[softmax]";
    const int products[] = {0, 0, 1, 1, 2}; /* one for the weights' gradient, and one for the input's */
    Trial trial = trial_open("frozen layers", cfg, 0, setup_at(1), 0);
    trial_plan(&trial, NET_TRAIN, 2);
    for (int i = 0; i < COUNT_OF(products); i++) {
        LayerReport layer = net_layer_report(trial.net, i);
        assert_int_equal(layer.has_gradient, products[i] > 0);
        assert_true(layer.backward_flops == products[i] * layer.forward_flops);
    }
    trial_close(&trial);
}

static void shared_weights_count_once(void **) {
    Trial trial =
        trial_open("shared", IMAGE "[conv]\nfilters=3\n[conv]\nfilters=3\nshare=0", 0, setup_at(0), 0);
    assert_int_equal(net_parameters(trial.net)->count, 2);
    assert_int_equal(net_layer_report(trial.net, 0).parameters, 12);
    assert_int_equal(net_layer_report(trial.net, 1).parameters, 0);
    trial_close(&trial);
}

/* LAMB and Muon leave their directions in the gradients. */
static void a_layer_that_no_loss_reaches_gets_a_zero_gradient(void **) {
    Trial trial = trial_open("dead end", IMAGE "[conv]\n[conv]\ninput=input\n[softmax]", 0, setup_at(1), 0);
    trial_plan(&trial, NET_TRAIN, 1);
    float *gradient = net_parameters(trial.net)->gradients;
    *gradient = 1;
    net_forward(trial.net, &(Pass){.scored = true});
    net_backward(trial.net, &(Pass){});
    assert_true(*gradient == 0);
    trial_close(&trial);
}

static int count_key(const Option *const *tables, const char *key) {
    int count = 0;
    for (; *tables; tables++)
        for (const Option *option = *tables; option->key; option++)
            count += strcasecmp(option->key, key) == 0;
    return count;
}

/* A type's own key would also be read as the one that all layers have. */
static void no_key_of_a_layer_has_two_meanings(void **) {
    for (int type = 0; type < layer_type_count(); type++) {
        LayerHelp help = layer_type_help(type);
        for (const Option *option = help.options[0]; option->key; option++)
            if (count_key(help.options, option->key) != 1)
                FAIL_TEST("[%s] has %s= twice", help.name, option->key);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(impossible_nets_are_refused_at_the_line_to_blame),
        cmocka_unit_test(first_weights_follow_the_fan_in),
        cmocka_unit_test(learned_tensors_start_as_asked),
        cmocka_unit_test(backward_does_only_what_some_weight_needs),
        cmocka_unit_test(shared_weights_count_once),
        cmocka_unit_test(no_key_of_a_layer_has_two_meanings),
        cmocka_unit_test(a_layer_that_no_loss_reaches_gets_a_zero_gradient),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
