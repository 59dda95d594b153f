/* Attention and recurrent layers on CUDA against the CPU, at sizes that take several tiles, blocks or slots.
 */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"

#include <stdlib.h>

/* Of a tensor's largest value. */
static const float TOLERANCES[] = {[TYPE_F32] = 1e-4F, [TYPE_BF16] = 0.04F};

typedef struct {
    int batch;
    const char *shape, *layers;
} Design;

/* The keys' bias has no gradient, only rounding errors, so there is none. */
#define JOINED(features) "[linear] name=qkv bias=0 output=" #features " [attention] input=qkv "
/* The input's two sizes are the numbers of queries and of keys. */
#define CROSS(queries, keys, values)                                                              \
    "[linear] name=q input=input output=" #queries " [transpose] name=t input=input order=0,2,1 " \
    "[linear] name=k bias=0 output=" #keys " [linear] name=v input=t output=" #values             \
    " [attention] input=q from=k,v "

static const Design attention[] = {
    {2, "131,6", JOINED(30) "heads=2 causal=1"},
    {9, "5,6", JOINED(48) "heads=8"},
    {2, "67,130", CROSS(20, 10, 6) "heads=4 key_heads=2"},
    {1, "66,135", CROSS(5, 5, 7) "causal=1"},
    {1, "140,66", CROSS(5, 5, 7) "causal=1"},
    {1, "9,70", CROSS(131, 131, 67)},
    {1, "70,9", CROSS(3, 3, 129) "scale=2"},
    {2, "1,70", CROSS(6, 6, 6) "heads=2 causal=1"},
    {2, "66,69", "[parameter] name=m shape=2,66,69 " CROSS(6, 3, 3) "heads=2 key_heads=1 mask=m"},
    {2, "66,69", "[linear] name=m output=69 " CROSS(6, 6, 6) "heads=2 mask=m causal=1"},
    {2, "66,69", "[connected] name=m output=69 activation=linear " CROSS(6, 6, 6) "heads=2 mask=m"},
    {2, "66,69",
     "[parameter] shape=66,69 [activation] name=m activation=relu " CROSS(4, 4, 4) "mask=m boolean_mask=1"},
};

/* The last two are not for cuDNN. */
static const Design rounded_attention[] = {
    {2, "65,8", JOINED(192) "heads=2"},
    {1, "197,197", CROSS(64, 64, 64)},
    {2, "65,65", CROSS(128, 64, 64) "heads=2 key_heads=1 causal=1"},
    {1, "128,128", CROSS(32, 32, 32) "causal=1"},
    {2, "70,33", CROSS(128, 64, 64) "heads=4 key_heads=2"},
    {1, "9,20", CROSS(128, 128, 128) "scale=0.2"},
    {3, "5,8", JOINED(24)},
    {2, "20,30", CROSS(32, 32, 32) "causal=1"},
    {2, "20,8", JOINED(36)},
};

static const Design cells[] = {
    {9, "4,5", "[linear] output=6 [rnn] output=37"},
    {9, "4,5", "[linear] output=6 [gru] output=37 bidirectional=1"},
    {9, "4,5", "[linear] output=6 [lstm] output=37 projection=11"},
    {3, "100,5", "[linear] output=188 [lstm_nonlinear]"},
    {260, "5,3",
     "[linear] output=4 [dynamic_lstm] output=6 prev_cell_dim=5 prev_out_offset=1 prev_out_dim=3 "
     "prev_out_delay=-2 prev_cell_delay=-3 scale=0.8"},
};

/* The prediction, the output in training, and each parameter's gradient. */
typedef struct {
    Values *tensors;
    int count;
} Outcome;

static Outcome run_design(Design design, Setup setup) {
    char *cfg = format_text("[net] shape=%s %s [cost] type=sse", design.shape, design.layers);
    for (char *blank = strchr(cfg, ' '); blank; blank = strchr(blank, ' '))
        *blank = '\n';
    Trial trial = trial_open(design.layers, cfg, 0, setup, 1);
    Outcome outcome = {};
    Pass pass = {.scored = true, .loss_scale = 1};
    const NetMode modes[] = {NET_PREDICT, NET_TRAIN};
    for (int mode = 0; mode < COUNT_OF(modes); mode++) {
        trial_plan(&trial, modes[mode], design.batch);
        trial_feed(&trial, 0, 0);
        Values targets = seeded_values(1, "targets", shape_count(net_output_shape(trial.net)));
        memcpy(net_targets(trial.net), targets.items, (size_t)targets.count * sizeof(float));
        free(targets.items);
        net_forward(trial.net, &pass);
        APPEND(outcome.tensors, outcome.count, trial_output(&trial));
    }
    net_backward(trial.net, &pass);
    const Parameters *parameters = net_parameters(trial.net);
    for (int index = 0; index < parameters->count; index++)
        APPEND(outcome.tensors, outcome.count,
               parameter_values(&parameters->list[index], parameters->gradients));
    trial_close(&trial);
    free(cfg);
    return outcome;
}

static void release(Outcome outcome) {
    for (int index = 0; index < outcome.count; index++)
        free(outcome.tensors[index].items);
    free(outcome.tensors);
}

static float worst_error(Values actual, Values expected) {
    float largest = 0, worst = 0;
    for (int64_t i = 0; i < expected.count; i++) {
        largest = fmaxf(largest, fabsf(expected.items[i]));
        worst =
            isfinite(actual.items[i]) ? fmaxf(worst, fabsf(actual.items[i] - expected.items[i])) : INFINITY;
    }
    return worst == 0 ? 0 : worst / largest;
}

static Setup cuda_in(ElementType precision) {
    Setup setup = cuda_setup();
    setup.precision = precision;
    setup.buffers_apart = true;
    return setup;
}

static void check_designs(const Design *designs, int count, ElementType precision) {
    Setup cuda = cuda_in(precision), cpu = {cpu_instruction_sets()[0], 2, true};
    for (const Design *design = designs; design < designs + count; design++) {
        Outcome actual = run_design(*design, cuda), expected = run_design(*design, cpu);
        for (int index = 0; index < MIN(actual.count, expected.count); index++) {
            float error = worst_error(actual.tensors[index], expected.tensors[index]);
            if (!(error <= TOLERANCES[precision]))
                FAIL_TEST("%s: tensor %d is off by %g", design->layers, index, error);
        }
        release(actual);
        release(expected);
    }
}

static bool has_libraries() {
    Device *device = setup_open(cuda_in(TYPE_BF16));
    bool has = device->precision == TYPE_BF16 && !strcasestr(device->name, "emulated");
    device_close(device);
    return has;
}

static void attention_agrees(void **) {
    check_designs(attention, COUNT_OF(attention), TYPE_F32);
}

static void attention_agrees_in_bf16(void **) {
    record_notices();
    check_designs(rounded_attention, COUNT_OF(rounded_attention), TYPE_BF16);
    if (has_libraries())
        assert_null(strstr(recorded_notices(), "attention"));
}

/* Too long for cuDNN's backward to take the whole batch at once, and for the emulator. */
static void long_attention_agrees(void **) {
    if (!has_libraries())
        skip();
    Design design = {4, "2304,8",
                     "[linear] name=q output=128 [linear] name=k input=input output=128 bias=0 "
                     "[linear] name=v input=input output=128 [attention] input=q from=k,v heads=16 causal=1"};
    record_notices();
    check_designs(&design, 1, TYPE_BF16);
    assert_null(strstr(recorded_notices(), "attention"));
}

static void attention_gives_the_same_bytes_again(void **) {
    Design design = {has_libraries() ? 16 : 1, has_libraries() ? "520,8" : "70,8",
                     JOINED(128) "heads=2 key_heads=1 causal=1"};
    for (ElementType precision = TYPE_F32; precision <= TYPE_BF16; precision++) {
        Outcome first = run_design(design, cuda_in(precision)),
                second = run_design(design, cuda_in(precision));
        for (int index = 0; index < MIN(first.count, second.count); index++)
            assert_memory_equal(first.tensors[index].items, second.tensors[index].items,
                                (size_t)first.tensors[index].count * sizeof(float));
        release(first);
        release(second);
    }
}

static void cells_agree(void **) {
    check_designs(cells, COUNT_OF(cells), TYPE_F32);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_agrees),      cmocka_unit_test(attention_agrees_in_bf16),
        cmocka_unit_test(long_attention_agrees), cmocka_unit_test(attention_gives_the_same_bytes_again),
        cmocka_unit_test(cells_agree),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
