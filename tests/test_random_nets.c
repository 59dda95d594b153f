/* Seeded random nets, on which every instruction set, thread count and plan must agree with the plainest. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

/* The first nets keep to darknet's layers, which fuse most. The rest draw on the others too. */
enum { DARKNET_NETS = 60, NETS = 120, MAX_LAYERS = 12, ATTEMPTS = 3 };
static const Setup PLAINEST = {"generic", 1, false};

typedef struct {
    int channels, height, width;
} Size;

typedef struct {
    Random random;
    char cfg[4096];
    Size size;                    /* of the last output */
    Size outputs[MAX_LAYERS + 2]; /* these are called s0, s1, ...; some take several sections */
    int layers;
} Design;

static int below(Design *design, int count) {
    return (int)random_below(&design->random, count);
}

#define ONE_OF(design, type, ...) \
    ((type[]){__VA_ARGS__}[below(design, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))])

PRINTF_LIKE(2) static void write_cfg(Design *design, const char *format, ...) {
    size_t used = strlen(design->cfg);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(design->cfg + used, sizeof design->cfg - used, format, arguments);
    va_end(arguments);
}

static void add_activation(Design *design) {
    write_cfg(design, "activation=%s\n",
              ONE_OF(design, const char *, "linear", "linear", "relu", "relu", "leaky", "relu6", "tanh",
                     "swish", "mish"));
}

static void stride_by(Design *design, int stride) {
    write_cfg(design, "stride=%d\n", stride);
    design->size.height = (int)divide_up(design->size.height, stride);
    design->size.width = (int)divide_up(design->size.width, stride);
}

static void add_convolution(Design *design) {
    Size *size = &design->size;
    int groups = ONE_OF(design, int, 1, 1, 1, size->channels, size->channels % 2 ? 1 : 2);
    int filters = ONE_OF(design, int, size->channels, size->channels, 3, 8, 17, 32, 42);
    int inputs = size->channels / groups;
    size->channels = (int)round_up(filters, groups);
    write_cfg(design, "[convolutional]\nfilters=%d\ngroups=%d\npad=1\n", size->channels, groups);
    int side = ONE_OF(design, int, 1, 1, 3, 3, 3, 5);
    write_cfg(design, "size=%d\n", side);
    stride_by(design, ONE_OF(design, int, 1, 1, 1, 1, 1, 2));
    /* A norm magnifies rounding if it has very few values, or if it cancels a filter's only weight. */
    bool stable = size->height * size->width >= 9 && inputs * side > 1;
    write_cfg(design, "batch_normalize=%d\n", stable && below(design, 4) > 0);
    add_activation(design);
}

static void add_maxpool(Design *design) {
    write_cfg(design, "[maxpool]\nsize=%d\n", ONE_OF(design, int, 2, 2, 3));
    stride_by(design, ONE_OF(design, int, 1, 2, 2));
}

static void add_upsample(Design *design) {
    int stride = design->size.height * design->size.width <= 64 ? 2 : 1;
    write_cfg(design, "[upsample]\nstride=%d\nscale=0.8\n", stride);
    design->size.height *= stride;
    design->size.width *= stride;
}

static int layer_of_the_same_area(Design *design) {
    for (;;) {
        int layer = below(design, design->layers);
        if (design->outputs[layer].height == design->size.height &&
            design->outputs[layer].width == design->size.width)
            return layer;
    }
}

static void add_shortcut(Design *design) {
    write_cfg(design, "[shortcut]\nfrom=s%d\n", layer_of_the_same_area(design));
    add_activation(design);
}

static void add_concatenation(Design *design) {
    int other = layer_of_the_same_area(design);
    write_cfg(design, "[route]\nlayers=-1,s%d\n", other);
    design->size.channels += design->outputs[other].channels;
}

/* Unless a later layer picks them up, this leaves layers that do not reach the loss. */
static void add_branch(Design *design) {
    int source = MAX(design->layers - 2, 0);
    design->size = design->outputs[source];
    int groups = design->size.channels % 2 ? 1 : 1 + below(design, 2);
    design->size.channels /= groups;
    write_cfg(design, "[route]\nlayers=s%d\ngroups=%d\ngroup_id=%d\n", source, groups, below(design, groups));
}

static void add_dropout(Design *design) {
    write_cfg(design, "[dropout]\nprobability=0.25\n");
}

static const char *const KEEPING_THE_SIZE[] = {
    "[batchnorm] activation=relu",
    "[groupnorm] groups=1",
    "[layernorm] axes=1,2,3",
    "[rmsnorm] axes=1,2,3",
    "[lrn] radius=2 alpha=0.1",
    "[softmax] axis=1",
    "[bias]",
    "[activation] activation=leaky learn=channels",
    "[activation] activation=gelu_erf",
    "[eltwise] op=clamp min=-0.5 max=1 activation=elu",
    "[cumsum] axis=2\n[eltwise] op=scale value=0.3",
    "[reverse] axes=1,3",
    "[local_avgpool] size=3 stride=1",
    "[pad] before=1,2 mode=edge\n[slice] axes=2,3 start=0,3 end=-2,-1",
    "[resize] scale=2 mode=bilinear\n[maxpool] stride=2",
    "[resize] scale=2 mode=bicubic\n[reorg3d] stride=2\n[channel_shuffle]\n[route] layers=-1 groups=4",
    "[empty]\n[reduce] op=mean axes=2,3 keep=1\n[activation] activation=logistic\n[eltwise] op=mul from=-3",
    "[empty]\n[parameter]\n[eltwise] op=add input=-2 from=-1 activation=relu",
    "[empty]\n[matmul] from=-1 transpose_b=1\n[softmax] axis=-1 temperature=20\n[matmul] from=-3",
};

static void add_one_that_keeps_the_size(Design *design) {
    /* A norm magnifies rounding if it has very few values, and those come first. */
    int first = design->size.height * design->size.width >= 9 ? 0 : 4;
    write_cfg(design, "%s\n", KEEPING_THE_SIZE[first + below(design, COUNT_OF(KEEPING_THE_SIZE) - first)]);
}

static void add_join(Design *design) {
    int other = layer_of_the_same_area(design);
    if (design->outputs[other].channels != design->size.channels)
        other = design->layers - 1;
    const char *join = ONE_OF(design, const char *, "[eltwise] op=add activation=relu",
                              "[eltwise] op=add coefficients=1,-0.5", "[eltwise] op=mul activation=tanh",
                              "[lerp] weight=0.3");
    write_cfg(design, "%s from=s%d\n", join, other);
}

static void add_transpose(Design *design) {
    Size before = design->size;
    bool moves_channels = before.channels <= 17 && below(design, 2);
    write_cfg(design, "[transpose] swap=%d,3\n", moves_channels ? 1 : 2);
    design->size = moves_channels ? (Size){before.width, before.height, before.channels}
                                  : (Size){before.channels, before.width, before.height};
}

static void add_deconvolution(Design *design) {
    int stride = design->size.height * design->size.width <= 64 ? 2 : 1;
    design->size =
        (Size){ONE_OF(design, int, 3, 8, 17), design->size.height * stride, design->size.width * stride};
    write_cfg(design, "[deconvolutional] filters=%d size=%d padding=1 stride=%d\n", design->size.channels,
              2 + stride, stride);
    add_activation(design);
}

static void add_shared_pair(Design *design) {
    for (int use = 0; use < 2; use++) {
        write_cfg(design, "[convolutional] filters=%d size=3 pad=1 %s\n", design->size.channels,
                  use ? "share=-1" : "");
        add_activation(design);
    }
}

/* Each takes and gives tokens of 12 values. */
static const char *const OVER_TOKENS[] = {
    "[layernorm]\n[self_attention] heads=3\n[shortcut] from=-3",
    "[self_attention] heads=4 key_heads=2 causal=1",
    "[rmsnorm]\n[linear] output=20 activation=gelu\n[linear] output=12\n[shortcut] from=-4",
    "[lstm] output=6 bidirectional=1",
    "[lstm] output=17 layers=2 projection=12",
    "[gru] output=12",
    "[rnn] output=12 nonlinearity=tanh",
    "[pad_context] left_context=1 right_context=1\n[splice] context=-1,0,1\n[pnorm] output=12",
    "[delay] offset=-1\n[shortcut] from=-2\n[target_rms_norm]",
    "[parameter] shape=1,12\n[route] layers=-1,-2 axis=1",
};

/* Each line of the image becomes a token. */
static void add_sequence(Design *design) {
    write_cfg(design,
              "[transpose] order=0,2,3,1\n[reshape] shape=0,-1\n[linear] output=12 activation=tanh\n");
    for (int count = 1 + below(design, 2); count > 0; count--)
        write_cfg(design, "%s\n", OVER_TOKENS[below(design, COUNT_OF(OVER_TOKENS))]);
    write_cfg(design, "%s\n",
              ONE_OF(design, const char *, "", "[reduce] op=mean axes=1", "[unstack] index=-1"));
}

typedef void (*AddLayer)(Design *);

static AddLayer draw_layer(Design *design, bool only_darknets) {
    if (!only_darknets && design->layers > 0 && below(design, 2))
        return ONE_OF(design, AddLayer, add_one_that_keeps_the_size, add_one_that_keeps_the_size,
                      add_one_that_keeps_the_size, add_one_that_keeps_the_size, add_one_that_keeps_the_size,
                      add_join, add_transpose, add_deconvolution, add_shared_pair);
    AddLayer other =
        ONE_OF(design, AddLayer, add_maxpool, add_maxpool, add_upsample, add_shortcut, add_shortcut,
               add_shortcut, add_concatenation, add_concatenation, add_branch, add_dropout);
    return design->layers == 0 || below(design, 2) ? add_convolution : other;
}

static Design design_net(int number) {
    Design design = {.random = random_stream(1, RANDOM_SYNTHETIC, (uint64_t)number)};
    design.size.channels = ONE_OF(&design, int, 1, 3, 16);
    design.size.height = 3 + below(&design, 12);
    design.size.width = 3 + below(&design, 12);
    write_cfg(&design, "[net]\nchannels=%d\nheight=%d\nwidth=%d\n", design.size.channels, design.size.height,
              design.size.width);
    for (int count = 3 + below(&design, MAX_LAYERS - 2); design.layers < count; design.layers++) {
        draw_layer(&design, number < DARKNET_NETS)(&design);
        write_cfg(&design, "name=s%d\n", design.layers);
        design.outputs[design.layers] = design.size;
    }
    if (number >= DARKNET_NETS && number % 3 > 0)
        add_sequence(&design);
    else if (below(&design, 2))
        write_cfg(&design, "[avgpool]\n");
    write_cfg(&design, "[connected]\noutput=7\nactivation=linear\n[softmax]\n");
    return design;
}

typedef struct {
    char name[128];
    Values values;
    float least_scale;
} Result;

typedef struct {
    char label[256];
    Result *list;
    int count;
} Results;

static void record(Results *results, const char *stage, const char *what, Values values, float least_scale) {
    Result result = {.values = values, .least_scale = least_scale};
    snprintf(result.name, sizeof result.name, "%s: %s", stage, what);
    APPEND(results->list, results->count, result);
}

static void free_results(Results results) {
    for (int i = 0; i < results.count; i++)
        free(results.list[i].values.items);
    free(results.list);
}

static float largest_of(Values values) {
    float largest = 0;
    for (int64_t i = 0; i < values.count; i++)
        largest = fmaxf(largest, fabsf(values.items[i]));
    return largest;
}

/* Some gradients and means are zero but for rounding, so each has a least scale to be judged by. */
static void record_parameters(Results *results, const char *stage, const Parameters *parameters) {
    float largest_gradient = largest_of((Values){parameters->gradients, parameters->floats});
    for (int i = parameters->count - 1; i >= 0; i--) {
        const Parameter *parameter = &parameters->list[i];
        if (parameter->role == PARAMETER_STATISTIC)
            record(results, stage, parameter->name, parameter_values(parameter, parameters->values), 0.1F);
        else if (parameter->rate != 0)
            record(results, stage, parameter->name, parameter_values(parameter, parameters->gradients),
                   largest_gradient / 10);
    }
}

static void run_stage(Trial *trial, Results *results, const char *stage, NetMode mode, int batch) {
    trial_plan(trial, mode, batch);
    trial_feed(trial, batch, 0);
    int64_t classes = shape_sample_count(net_output_shape(trial->net));
    for (int64_t i = 0; i < batch * classes; i++)
        net_targets(trial->net)[i] = i % classes == i / classes ? 1 : 0;
    Pass pass = {
        .scored = true, .seed = trial->seed, .index = (uint64_t)batch, .loss_scale = 1 / (float)batch};
    net_forward(trial->net, &pass);
    record(results, stage, "output", trial_output(trial), 0);
    record(results, stage, "losses", values_copy(net_losses(trial->net), batch), 1);
    if (mode == NET_TRAIN) {
        net_backward(trial->net, &pass);
        record_parameters(results, stage, net_parameters(trial->net));
    }
}

/* With `detour`, memory has been planned and used in another way before. */
static Results run_net(const Design *design, Setup setup, uint64_t seed, bool detour) {
    Trial trial = trial_open("random net", design->cfg, 0, setup, seed);
    Results results = {};
    if (detour) {
        run_stage(&trial, &results, "detour", NET_PREDICT, 6);
        free_results(results);
        results = (Results){};
    }
    memcpy(results.label, trial.label, sizeof results.label);
    run_stage(&trial, &results, "training on 2", NET_TRAIN, 2);
    run_stage(&trial, &results, "predicting 1", NET_PREDICT, 1);
    run_stage(&trial, &results, "training on 5", NET_TRAIN, 5);
    run_stage(&trial, &results, "predicting 3", NET_PREDICT, 3);
    trial_close(&trial);
    return results;
}

/* Frees `actual`. */
static bool agree(Results actual, Results expected, float tolerance, Error *difference) {
    bool same = true;
    assert_int_equal(actual.count, expected.count);
    for (int i = 0; same && i < expected.count; i++) {
        const Result *wanted = &expected.list[i];
        const float *got = actual.list[i].values.items;
        float largest = fmaxf(largest_of(wanted->values), wanted->least_scale);
        for (int64_t j = 0; same && j < wanted->values.count; j++)
            if (!(fabsf(got[j] - wanted->values.items[j]) <= tolerance * largest))
                same = FAIL(difference, "%s: %s[%ld] is %.9g, expected %.9g, largest %.3g", actual.label,
                            wanted->name, j, got[j], wanted->values.items[j], largest);
    }
    free_results(actual);
    return same;
}

/* Now and then rounding flips a ReLU or a maximum, which moves a gradient. A fault shows on other values too.
 */
static void every_setup_agrees_with_the_plainest(void **) {
    for (int number = 0; number < NETS; number++) {
        Design design = design_net(number);
        Results expected[ATTEMPTS] = {};
        for (int i = 0; i < setup_count(); i++) {
            Error difference;
            bool same = false;
            for (uint64_t seed = 0; !same && seed < ATTEMPTS; seed++) {
                if (!expected[seed].list)
                    expected[seed] = run_net(&design, PLAINEST, seed, false);
                same = agree(run_net(&design, setup_at(i), seed, true), expected[seed], 1e-4F, &difference);
            }
            if (!same)
                FAIL_TEST("net %d: %s\n%s", number, difference.message, design.cfg);
        }
        for (int seed = 0; seed < ATTEMPTS; seed++)
            free_results(expected[seed]);
    }
}

static void a_second_run_gives_exactly_the_same_values(void **) {
    for (int index = 0; index < NETS * back_end_count(); index++) {
        int number = index % NETS;
        Setup fastest = back_end_at(index / NETS);
        Design design = design_net(number);
        Results first = run_net(&design, fastest, 0, false);
        Error difference;
        if (!agree(run_net(&design, fastest, 0, true), first, 0, &difference))
            FAIL_TEST("net %d: %s\n%s", number, difference.message, design.cfg);
        free_results(first);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_setup_agrees_with_the_plainest),
        cmocka_unit_test(a_second_run_gives_exactly_the_same_values),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
