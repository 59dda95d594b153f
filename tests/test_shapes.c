/* What recorded cases cannot show of the shape, index and box layers: refusals, wild data, and cost. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"

#include <stdlib.h>

#define IMAGE "[net] channels=6 height=4 width=10\n"
#define SEQUENCE "[net] shape=7,5\n"

static const char *const REFUSALS[][2] = {
    {IMAGE "[transpose]", "either order= with all 4 axes"},
    {IMAGE "[transpose] order=0,1,2,3 swap=1,2", "either order="},
    {IMAGE "[transpose] order=0,1,2,-2", "axis 2 twice"},
    {IMAGE "[reshape]", "needs either shape="},
    {IMAGE "[reshape] shape=7,-1", "cannot hold"},
    {IMAGE "[reshape] shape=-1,-1", "at most one -1"},
    {IMAGE "[reshape] shape=-1,1,1,0", "cannot hold"},
    {IMAGE "[reshape] shape=2000000000,2000000000,2000000000", "cannot hold"},
    {IMAGE "[reshape] batch=1 shape=240", "a batch of 8"},
    {IMAGE "[reshape] squeeze=1", "axis 1 has size 6"},
    {IMAGE "[reshape] unsqueeze=0,1,2", "the limit is 6"},
    {IMAGE "[slice] step=0", "cannot be 0"},
    {IMAGE "[slice] start=5 end=5", "no values"},
    {IMAGE "[slice] axes=1,2,3 start=1,2", "give 3, or one for all"},
    {IMAGE "[slice] end=2.5", "whole numbers"},
    {IMAGE "[slice] axes=0,1,2,3,0,1,2,3", "twice"},
    {IMAGE "[crop_like] from=input offsets=-1,-1,1,0", "too few to take 4 from 1"},
    {IMAGE "[input] shape=3\n[crop_like] input=input from=0", "as many axes as from= has"},
    {IMAGE "[crop_like] from=input,input", "takes 1 layer in from=, and has 2"},
    {IMAGE "[pad]", "needs before="},
    {IMAGE "[pad] before=1,1,1,1,1,1,1", "give 4"},
    {IMAGE "[pad] before=2000000000", "past the limit"},
    {IMAGE "[pad] before=1000000000 axes=0,1,2,3", "past the limit"},
    {IMAGE "[reverse] axes=4", "use -4 to 3"},
    {IMAGE "[conv]\n[stack] from=input", "cannot stack"},
    {"[net] shape=1,2,3,4,5\n[stack]", "7 axes"},
    {IMAGE "[unstack] index=6", "use -6 to 5"},
    {SEQUENCE "[slice] end=2\n[route] layers=0,input", "differ off axis 1"},
    {SEQUENCE "[reshape] shape=35\n[route] layers=input,0 axis=2", "differ off axis 2"},
    {SEQUENCE "[route] layers=input axis=2 groups=2", "does not divide 5"},
    {IMAGE "[channel_shuffle] groups=4", "does not divide"},
    {IMAGE "[reorg3d] stride=4", "does not divide the height and width"},
    {IMAGE "[reorg] stride=2", "multiple of 4 channels"},
    {SEQUENCE "[depth_to_space]", "takes channels x height x width, but the net's input gives 7x5"},
    {IMAGE "[space_to_batch] stride=2,3", "padded width, 10"},
    {IMAGE "[batch_to_space] stride=2", "multiple of 4"},
    {IMAGE "[batch_to_space] stride=1 before=2", "no values"},
    {SEQUENCE "[splice] context=1,0", "must rise"},
    {SEQUENCE "[splice] context=-2000000000,2000000000", "longer than the 7 frames"},
    {SEQUENCE "[splice] context=0 const_component_dim=5", "below the 5 features"},
    {IMAGE "[conv_shape] size=5", "do not fit"},
    {IMAGE "[slice] axes=0 start=1", "must also work on a single sample"},
    {"[net] shape=7\n[delay] offset=-1", "takes frames x features"},
    {"[net] shape=7\n[nms]", "rows of a score and a box"},
    {IMAGE "[slice] name=stem end=3\n[nms]", "but layer 'stem' gives 6x4x3"},
    {IMAGE "[reduce] op=sum\n[linear]", "but layer 0 gives one value"},
    {IMAGE "[reduce] op=sum\n[unstack] axis=0", "no axis at all"},
    {IMAGE "[gather] indices=0,6 axis=1", "has 6, which is outside axis 1; use -6 to 5"},
    {"[net] shape=7 indices=100\n[embedding] count=99 output=2", "which has indices=100"},
    {SEQUENCE "[gru] layers=17 states=1", "at most 16 levels"},
    {SEQUENCE "[lstm] last=1 states=1", "remove one"},
    {IMAGE "[gather]", "either from= or indices="},
    {IMAGE "[gather] from=input per_sample=1", "other than 0"},
    {"[net] shape=1,2,3,4,5\n[gather] from=input", "11 axes"},
    {SEQUENCE "[embedding] count=1000000 output=1000000", "limit"},
    {IMAGE "[resize] size=3 scale=2", "needs one of"},
    {IMAGE "[resize] scale=0.1", "no values"},
    {IMAGE "[resize] scale=1000000", "past the limit"},
    {IMAGE "[resize] size=2 mode=area coordinates=align_corners", "remove coordinates="},
    {IMAGE "[roi_align] from=input size=2", "4 or Kx4"},
    {"[net] shape=9,4\n[nms]", "5 values or more"},
    {IMAGE "[prior_box] min_size=1,2 max_size=3", "as many numbers"},
    {IMAGE "[prior_box] min_size=1 variance=1,2", "four numbers"},
};

static void impossible_layers_are_refused(void **) {
    for (int i = 0; i < COUNT_OF(REFUSALS); i++)
        expect_refusal(REFUSALS[i][0], NET_PREDICT, 8, LAST_LINE, REFUSALS[i][1]);
}

static void layers_that_move_nothing_are_free(void **) {
    const char *cfg =
        IMAGE "[reshape] shape=0,5,8\n[pad] before=0\n[slice] axes=1\n[empty]\n[transpose] order=0,2,3,1\n"
              "[reshape] shape=-1,6\n[reshape] unsqueeze=1\n[unstack]\n[transpose] swap=1,2";
    Trial trial = trial_open("free", cfg, 0, setup_at(0), 0);
    trial_plan(&trial, NET_PREDICT, 3);
    int count = net_layer_count(trial.net);
    for (int index = 0; index < count; index++)
        assert_int_equal(net_layer_report(trial.net, index).fused, index < count - 1);
    trial_close(&trial);
}

static void fill_with(float *values, Shape shape, float value) {
    for (int64_t i = 0; i < shape_count(shape); i++)
        values[i] = value;
}

/* Runs a net both ways on ones, with `data` as its second input, and checks the sums of what comes out. */
static void expect_sums(const char *cfg, const float *data, double expected) {
    for (int i = 0; i < setup_count(); i++) {
        Trial trial = trial_open("wild", cfg, 0, setup_at(i), 0);
        trial_plan(&trial, NET_GRADIENTS, 1);
        NetInput ones = net_input_at(trial.net, 0), second = net_input_at(trial.net, 1);
        NetOutput output = net_output_at(trial.net, 0);
        fill_with(ones.values, ones.shape, 1);
        fill_with(output.gradient, output.shape, 1);
        memcpy(second.values, data, (size_t)shape_count(second.shape) * sizeof *data);
        net_forward(trial.net, &(Pass){});
        net_backward(trial.net, &(Pass){});
        double sums[2] = {};
        for (int64_t at = 0; at < shape_count(output.shape); at++)
            sums[0] += output.values[at];
        for (int64_t at = 0; at < shape_count(ones.shape); at++)
            sums[1] += ones.gradient[at];
        assert_true(fabs(sums[0] - expected) < 1e-3 && fabs(sums[1] - expected) < 1e-3);
        trial_close(&trial);
    }
}

static void wild_indices_and_boxes_stay_inside(void **) {
    expect_sums(SEQUENCE "[input] shape=6\n[gather] input=input from=0 axis=1",
                (float[]){NAN, INFINITY, -INFINITY, FLT_MAX, -7.5F, 6.9F}, 5);
    /* Only the last two boxes have samples on the map: the first in one of its bins, the other in all four.
     */
    const float boxes[][4] = {
        {NAN, 0, 1, 1},           {0, 0, NAN, 1}, {0, 0, 1, INFINITY},  {-INFINITY, 0, 1, 1},
        {FLT_MAX, 0, FLT_MAX, 1}, {0, 0, 0, 0},   {0, 0, 1e30F, 1e30F}, {0.5F, 0.5F, 1e-30F, 1e-30F}};
    expect_sums(IMAGE "[input] shape=8,4\n[roi_align] input=input from=0 size=2", *boxes, 6 * (1 + 4));
}

static void removed_rows_get_the_lowest_score(void **) {
    Trial trial = trial_open("nms", "[net] shape=3,5\n[nms]", 0, setup_at(0), 0);
    trial_plan(&trial, NET_PREDICT, 1);
    const float rows[][5] = {{1, 0, 0, 2, 2}, {0, NAN, 0, 2, 2}, {3, 0, 0, 2, 2}};
    const float expected[][5] = {{3, 0, 0, 2, 2}, {0, NAN, 0, 2, 2}, {-FLT_MAX}};
    memcpy(net_input(trial.net), rows, sizeof rows);
    net_forward(trial.net, &(Pass){});
    assert_memory_equal(net_output(trial.net), expected, sizeof expected);
    trial_close(&trial);
}

/* These outputs are written past the caches. Each of their rows repeats the input's only one. */
static void large_outputs_are_whole(void **) {
    const char *const cfgs[] = {
        "[net] channels=80 height=1 width=1\n[resize] size=230",
        "[net] shape=80\n[input] shape=230,230 indices=1\n[gather] input=input from=0"};
    for (int i = 0; i < COUNT_OF(cfgs); i++) {
        Trial trial = trial_open("large", cfgs[i], 0, back_end_at(0), 0);
        trial_plan(&trial, NET_PREDICT, 1);
        for (int input = 1; input < net_input_count(trial.net); input++)
            fill_with(net_input_at(trial.net, input).values, net_input_at(trial.net, input).shape, 0);
        trial_feed(&trial, 0, 0);
        net_forward(trial.net, &(Pass){});
        for (int64_t row = 0; row < 230 * 230; row++)
            assert_memory_equal(net_output(trial.net) + 80 * row, net_input(trial.net), 80 * sizeof(float));
        trial_close(&trial);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(impossible_layers_are_refused),
        cmocka_unit_test(layers_that_move_nothing_are_free),
        cmocka_unit_test(wild_indices_and_boxes_stay_inside),
        cmocka_unit_test(removed_rows_get_the_lowest_score),
        cmocka_unit_test(large_outputs_are_whole),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
