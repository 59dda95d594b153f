/*
 * What the net does for a layer type: parts, reshapes, tables, constant inputs and losses that pass their
 * input on. Small types of this file's own try them, so it stands in for the registry. Finite differences are
 * the judge.
 */
#include "support/testing.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "cpu/cpu.h"
#include "layers/list.h"
#include "net/net.h"

#include <stdlib.h>

typedef struct {
    const char *from;
    Numbers shape;
    int output;
} Keys;

static const Option options[] = {TEXT_OPTION(Keys, from), NUMBERS_OPTION(Keys, shape),
                                 INT_OPTION(Keys, output), END_OPTIONS};

static bool set_up_sugar(Layer *layer, const Setup *setup) {
    return layer_add_inputs(layer, setup, "from", 0, MAX_INPUTS) &&
           layer_expand(
               layer, setup,
               "[connected] name=up output=%d [connected] output=%d activation=linear [shortcut] from=input1",
               ((Keys *)layer->state)->output, shape_channels(layer->shape));
}

static bool set_up_view(Layer *layer, const Setup *setup) {
    Shape shape;
    if (!layer_read_shape(layer, setup, "shape", &((Keys *)layer->state)->shape, setup->batch, &shape))
        return false;
    layer_reshape(layer, setup, shape);
    return true;
}

/* A loss: half the sum of (table * (x * scale + shift) + constant - target) squared. */
static bool set_up_fit(Layer *layer, const Setup *setup) {
    Parameter single = {.shape = {1, {1}}, .start = 1, .bound = 0.5F};
    layer_add_parameter(layer, setup, "scale", single);
    layer_add_parameter(layer, setup, "shift", single);
    layer->table_bytes = (size_t)shape_count(layer->shape) * sizeof(float);
    layer->is_identity = layer->constant_inputs[1] = true;
    return layer_add_inputs(layer, setup, "from", 0, MAX_INPUTS);
}

static void fill_fit_table(const Layer *layer, void *table) {
    for (int64_t i = 0; i < shape_count(layer->shape); i++)
        ((float *)table)[i] = (float)(i % 3) - 0.5F;
}

static float misfit(const Call *call, int64_t i) {
    float value = call->inputs[0].data[i] * *call->parameters[0].values + *call->parameters[1].values;
    return ((const float *)call->table)[i] * value + call->inputs[1].data[i] - call->targets[i];
}

static void fit_forward(const Layer *layer, const Call *call) {
    memset(call->losses, 0, (size_t)shape_batch(layer->shape) * sizeof(float));
    for (int64_t i = 0; i < shape_count(layer->shape); i++)
        call->losses[i / shape_sample_count(layer->shape)] += misfit(call, i) * misfit(call, i) / 2;
}

static void fit_backward(const Layer *layer, const Call *call) {
    assert_null(call->input_gradients[1].data);
    *call->parameters[0].gradient = *call->parameters[1].gradient = 0;
    for (int64_t i = 0; i < shape_count(layer->shape); i++) {
        float gradient = call->loss_scale * misfit(call, i) * ((const float *)call->table)[i];
        call->input_gradients[0].data[i] = gradient * *call->parameters[0].values;
        *call->parameters[0].gradient += gradient * call->inputs[0].data[i];
        *call->parameters[1].gradient += gradient;
    }
}

extern const LayerType connected_layer, convolutional_layer, shortcut_layer;

const LayerType *layer_type_find(const Section *section, Error *error) {
    static const LayerType sugar = {
        "sugar", nullptr, "", options, plain_finish_options, sizeof(Keys), .setup = set_up_sugar};
    static const LayerType view = {
        "view", nullptr, "", options, plain_finish_options, sizeof(Keys), .setup = set_up_view};
    static const LayerType fit = {
        "fit",
        nullptr,
        "",
        options,
        nullptr,
        sizeof(Keys),
        .is_loss = true,
        .backward_needs_inputs = true,
        .setup = set_up_fit,
        .fill_table = fill_fit_table,
        .forward = fit_forward,
        .backward = fit_backward,
    };
    const LayerType *types[] = {&sugar,          &view,       &fit, &connected_layer, &convolutional_layer,
                                &shortcut_layer, &input_layer};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i]->name, section->type) == 0)
            return types[i];
    error_set(error, section->place, "unknown type");
    return nullptr;
}

static const char CFG[] =
    "[net]\nshape=2,3,2\n"
    "[convolutional]\nfilters=3\nbatch_normalize=1\nactivation=swish\n"
    "[view]\nshape=3,6,1\n[view]\nshape=2,9\nactivation=tanh\n[view]\nshape=18\n"
    "[connected]\nname=a.b\noutput=6\nactivation=tanh\n"
    "[view]\nshape=6,1,1\n[convolutional]\nfilters=6\n[view]\nshape=2,3\n[view]\nshape=6\n"
    "[sugar]\nname=block\noutput=4\nfrom=a.b\nactivation=tanh\n"
    "[input]\nname=extra\nshape=6\n"
    "[fit]\ninput=block\nfrom=extra\nloss_weight=0.5\n"
    "[sugar]\noutput=3\nfrom=9\nlearning_rate=2\n[view]\nshape=3,2\n[fit]\nfrom=extra\n";

static struct {
    Device *device;
    Config *config;
    Net *net;
    Error error;
} rig;

static bool open_net(const char *cfg) {
    rig.device = cpu_open(1, nullptr, TYPE_F32, &rig.error);
    rig.config = config_parse(cfg, "a.cfg", &rig.error);
    rig.net = net_create(rig.config, rig.device, &rig.error);
    return rig.net && net_allocate(rig.net, &rig.error);
}

static int close_net(void **) {
    net_destroy(rig.net);
    config_destroy(rig.config);
    device_close(rig.device);
    return 0;
}

static double total_loss() {
    net_forward(rig.net, &(Pass){.scored = true});
    double total = 0;
    for (int i = 0; i < net_output_count(rig.net); i++) {
        NetOutput output = net_output_at(rig.net, i);
        for (int sample = 0; sample < shape_batch(output.shape); sample++)
            total += output.loss_weight * output.losses[sample];
    }
    return total;
}

static void expect_slopes(const char *name, float *values, const float *gradients, int64_t count) {
    static const float STEP = 1e-2F;
    for (int64_t i = 0; i < count; i++) {
        float value = values[i];
        values[i] = value + STEP;
        double above = total_loss();
        values[i] = value - STEP;
        double slope = (above - total_loss()) / (2 * STEP);
        values[i] = value;
        if (!(fabs(slope - gradients[i]) < 5e-4 + 5e-3 * fabs(slope)))
            FAIL_TEST("%s[%ld] has a gradient of %g and a slope of %g", name, i, gradients[i], slope);
    }
}

static void gradients_are_the_slopes(void **) {
    assert_succeeds(open_net(CFG) && net_plan(rig.net, NET_GRADIENTS, 3, &rig.error), rig.error);
    net_initialize(rig.net, 1);
    assert_int_equal(net_output_count(rig.net), 2);
    assert_null(net_input_at(rig.net, 1).gradient);
    Random random = {1};
    for (int i = 0; i < 2; i++) {
        NetInput input = net_input_at(rig.net, i);
        for (int64_t j = 0; j < shape_count(input.shape); j++)
            input.values[j] = random_uniform(&random, -1, 1);
        for (int j = 0; j < 3 * 6; j++)
            net_output_at(rig.net, i).targets[j] = random_uniform(&random, -1, 1);
    }
    total_loss();
    net_backward(rig.net, &(Pass){.loss_scale = 1});
    NetInput input = net_input_at(rig.net, 0);
    expect_slopes("input", input.values, input.gradient, shape_count(input.shape));
    const Parameters *all = net_parameters(rig.net);
    for (const Parameter *each = all->list; each < all->list + all->count; each++)
        if (each->rate != 0)
            expect_slopes(each->name, all->values + each->offset, all->gradients + each->offset, each->count);
}

static void parts_go_by_the_users_cfg(void **) {
    assert_succeeds(open_net(CFG), rig.error);
    assert_int_equal(net_layer_count(rig.net), 15);
    assert_int_equal(net_layer_report(rig.net, 9).parameters, 7 * 4 + 5 * 6);
    assert_true(net_layer_report(rig.net, 1).fused && net_layer_report(rig.net, 7).fused);
    const char *names[] = {"block.up.weight", "block.up.bias", "block.weight", "block.bias",
                           "11.scale",        "11.shift",      "12.up.weight"};
    const Parameter *first = net_parameters(rig.net)->list + 10;
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(first[i].name, names[i]);
    assert_true(first[6].layer == 12 && first[6].rate == 2);
}

static void an_error_in_a_part_points_at_the_users_line(void **) {
    assert_false(open_net("[net]\ninputs=3\n[sugar]\nfrom=input\noutput=0\n"));
    assert_contains(rig.error.message, "a.cfg:5: output must be");
    assert_contains(rig.error.message, "inside this [sugar]");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(gradients_are_the_slopes, close_net),
        cmocka_unit_test_teardown(parts_go_by_the_users_cfg, close_net),
        cmocka_unit_test_teardown(an_error_in_a_part_points_at_the_users_line, close_net),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
