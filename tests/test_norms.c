/* What the recorded cases of norms, softmax and windows cannot show: refusals, momentum and huge tensors. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"

#include <stdlib.h>

#define IMAGE "[net]\nchannels=6 height=5 width=7\n"
#define FRAMES "[net]\nshape=7,6\n"
#define POOLING FRAMES "[extract_pooling] "

static void bad_layers_are_refused(void **) {
    const char *const cases[][2] = {
        {IMAGE "[layernorm] axes=0,1", "axis 0 is the batch"},
        {IMAGE "[rmsnorm] axes=4", "there are 4 axes"},
        {IMAGE "[groupnorm] groups=4", "must divide the 6 channels"},
        {IMAGE "[batchnorm] axis=0", "axis 0 is the batch"},
        {IMAGE "[lrn] size=3 radius=1", "remove one"},
        {IMAGE "[softmax] axis=2 groups=2", "must divide the 5 values"},
        {IMAGE "[softmax] axis=-5", "there are 4 axes"},
        {IMAGE "[conv] pads=1,2,3", "top, left, bottom and right"},
        {IMAGE "[conv] pads=0.5", "whole numbers"},
        {IMAGE "[conv] pad=1 auto_pad=same", "auto_pad= and pad= both"},
        {IMAGE "[conv] size_x=3 dilation=4 pads=0", "size_x=3 with its dilation does not fit"},
        {IMAGE "[conv] size_x=3 init=whiten", "square"},
        {IMAGE "[conv] filters=9999 pads=65025", "limit"},
        {IMAGE "[deconv] filters=4 groups=4", "6 input channels"},
        {IMAGE "[deconv] padding=3", "cuts away all"},
        {IMAGE "[deconv] output_size=1,2,3", "has 3 numbers"},
        {IMAGE "[deconv] output_size=1000000", "limit"},
        {IMAGE "[maxpool] size=2 pads=0,0,2,0", "nothing in them"},
        {IMAGE "[maxpool] size=2 dilation=9 pads=2", "does not fit"},
        {IMAGE "[local_avgpool] size=2 dilation=9 pads=4", "nothing in them"},
        {IMAGE "[local_avgpool] ceil_mode=1 count_padding=1", "does not go with"},
        {FRAMES "[target_rms_norm] block_dim=4", "must divide the last axis"},
        {FRAMES "[kaldi_batchnorm] test_mode=1", "both or neither"},
        {FRAMES "[kaldi_batchnorm] test_mode=1 from=input,input", "single rows of 6 values"},
        {"[net]\ninputs=4\n[extract_pooling]", "frames x features"},
        {POOLING "input_indexes=0,x", "has 'x'"},
        {POOLING "input_indexes=0,7", "times are 0 to 6"},
        {POOLING "input_time_range=3,5", "must end at 9"},
        {POOLING "forward_indexes=0,2,4", "has 3 numbers"},
        {POOLING "forward_indexes=0,8", "the pair 0,8"},
        {POOLING "counts=0", "positive"},
        {POOLING "forward_indexes=0,2,2,4 output_indexes=0,1 modulus=2", "must rise"},
        {POOLING "output_time_range=4,3", "ends before 4"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], NET_PREDICT, 1, LAST_LINE, cases[i][1]);
}

static void momentum_weighs_the_batches(void **) {
    const char *const cfgs[] = {"[net]\ninputs=1\n[batchnorm] momentum=0.25",
                                "[net]\nshape=1,1\n[batchnorm] momentum=0.25"};
    for (int i = 0; i < COUNT_OF(cfgs); i++) {
        Trial trial = trial_open("momentum", cfgs[i], 0, setup_at(0), 0);
        trial_plan(&trial, NET_GRADIENTS, 2);
        for (int batch = 0; batch < 2; batch++) {
            net_input(trial.net)[0] = net_input(trial.net)[1] = batch == 0 ? 3 : 10;
            net_forward(trial.net, &(Pass){});
        }
        const Parameters *all = net_parameters(trial.net);
        assert_contains(all->list[2].name, "running_mean");
        assert_float_equal(all->values[all->list[2].offset], ((0.75 * 3 + 10) / (0.75 + 1)), 1e-5);
        trial_close(&trial);
    }
}

/* Every sample is the same. Gives the output and then the input's gradient, and leaves them in the net. */
static void run_copies(Trial *trial, int batch, const float *results[2], int64_t counts[2]) {
    trial_plan(trial, NET_GRADIENTS, batch);
    NetInput input = net_input_at(trial->net, 0);
    NetOutput output = net_output_at(trial->net, 0);
    float *const fed[] = {output.gradient, input.values};
    counts[0] = shape_sample_count(output.shape);
    counts[1] = shape_sample_count(input.shape);
    for (int side = 0; side < 2; side++) {
        Values values = seeded_values((uint64_t)side, "copies", counts[side]);
        for (int sample = 0; sample < batch; sample++)
            memcpy(fed[side] + sample * counts[side], values.items, sizeof(float) * (size_t)counts[side]);
        free(values.items);
    }
    net_forward(trial->net, &(Pass){});
    net_backward(trial->net, &(Pass){});
    results[0] = output.values;
    results[1] = input.gradient;
}

static void expect_copies(const Trial *trial, Values sample, const float *copies, int batch) {
    for (int copy = 0; copy < batch; copy++, copies += sample.count)
        for (int64_t i = 0; i < sample.count; i++)
            if (!(fabsf(copies[i] - sample.items[i]) <= 1e-5F))
                FAIL_TEST("%s: sample %d has %g for %g", trial->label, copy, copies[i], sample.items[i]);
}

/* From 4 Mi values on, results are written past the cache. */
static void huge_batches_give_what_one_sample_does(void **) {
    enum { BATCH = 100 };
    const char *const layers[] = {"[layernorm] axes=1", "[groupnorm] groups=3",
                                  "[lrn] radius=1",     "[local_avgpool] size=2",
                                  "[maxpool] stride=2", "[reshape] shape=-1,179\n[softmax] axis=2 noloss=1"};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        char *cfg = format_text("[net]\nchannels=48 height=5 width=179\n%s", layers[i]);
        Trial trial = trial_open(layers[i], cfg, 0, back_end_at(0), 0);
        const float *results[2];
        int64_t counts[2];
        run_copies(&trial, 1, results, counts);
        Values alone[] = {values_copy(results[0], counts[0]), values_copy(results[1], counts[1])};
        run_copies(&trial, BATCH, results, counts);
        for (int side = 0; side < 2; side++) {
            expect_copies(&trial, alone[side], results[side], BATCH);
            free(alone[side].items);
        }
        trial_close(&trial);
        free(cfg);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_layers_are_refused),
        cmocka_unit_test(momentum_weighs_the_batches),
        cmocka_unit_test(huge_batches_give_what_one_sample_does),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
