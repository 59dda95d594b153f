/*
 * Every layer type, with seeded keys from its option table, sensible or not, on inputs of any rank. A cfg is
 * either refused with its line, or runs, and then gives the same in both memory layouts, fused or not.
 */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "compute/view.h"
#include "layers/catalog.h"

#include <stdlib.h>

enum {
    ROUNDS = 40,
    FEWEST_RUNS = 5,
    MAX_ROUNDS = 2000,
    MAX_VALUES = 1 << 14,
    MAX_BYTES = 8 << 20,
    LAYOUTS = 2
};

typedef struct {
    Random random;
    char *cfgs[LAYOUTS];
    bool is_wild; /* some number is so extreme that rounding decides the results */
} Draft;

static int below(Draft *draft, int count) {
    return MIN((int)random_uniform(&draft->random, 0, (float)count), count - 1);
}

#define ONE_OF(draft, type, ...) \
    ((type[]){__VA_ARGS__})[below(draft, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))]

#define WRITE(draft, ...)                            \
    for (int layout = 0; layout < LAYOUTS; layout++) \
    append_text(&(draft)->cfgs[layout], __VA_ARGS__)

/* ---- Cfgs ---- */

static Shape some_shape(Draft *draft) {
    Shape shape = {ONE_OF(draft, int, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 6)};
    for (int axis = 1; axis < shape.rank; axis++)
        shape.sizes[axis] = shape.rank > 4 ? 1 + below(draft, 3) : ONE_OF(draft, int, 1, 2, 3, 4, 4, 5, 6, 8);
    return shape;
}

static void write_sizes(Draft *draft, Shape shape) {
    for (int layout = 0; layout < LAYOUTS; layout++) {
        char **cfg = &draft->cfgs[layout];
        if (shape.rank == 4 && layout == 0)
            append_text(cfg, " channels=%d height=%d width=%d", shape.sizes[1], shape.sizes[2],
                        shape.sizes[3]);
        else
            for (int axis = 1; axis < shape.rank; axis++)
                append_text(cfg, axis == 1 ? " shape=%d" : ",%d", shape.sizes[axis]);
    }
}

/* `a` is the first input and `d` has only a batch axis. `b` and `c` often go with `a`. */
static void write_inputs(Draft *draft) {
    Shape first = some_shape(draft);
    WRITE(draft, "[net]");
    write_sizes(draft, first);
    for (int name = 'b'; name <= 'c'; name++) {
        Shape shape = below(draft, 3) ? first : some_shape(draft);
        if (below(draft, 8) == 0)
            shape = (Shape){2, {0, 4}}; /* a box */
        if (below(draft, 4) == 0)
            shape.sizes[1 + below(draft, shape.rank - 1)] = 1;
        WRITE(draft, "\n[input] name=%c", name);
        write_sizes(draft, shape);
        if (below(draft, 6) == 0)
            WRITE(draft, " batch=1");
    }
    const char *activation = ONE_OF(draft, const char *, "linear", "leaky", "swish");
    WRITE(draft, "\n[activation] name=a input=input activation=%s\n[reduce] name=d op=sum", activation);
}

static void write_number(Draft *draft, const Option *option) {
    double number = option->kind == OPTION_FLOAT ? ONE_OF(draft, double, 0.25, 0.5, 1, 2)
                                                 : ONE_OF(draft, double, -2, -1, 0, 1, 1, 2, 2, 2, 3, 4);
    double most = option->max != 0 ? option->max : option->kind == OPTION_FLOAT ? 3e38 : INT32_MAX;
    if (below(draft, 6) == 0) {
        number = ONE_OF(draft, double, option->min, most, most, 0, 65536, 1e-30);
        draft->is_wild |= option->kind != OPTION_INT;
    }
    WRITE(draft, "%.10g", CLAMP(number, fmax(option->min, -3e38), most));
}

static void write_value(Draft *draft, const Option *option) {
    int count = option->kind == OPTION_NUMBERS || option->kind == OPTION_TEXT
                    ? ONE_OF(draft, int, 1, 1, 1, 2, 2, 2, 3, 4, 7)
                    : 1;
    bool names_layers = strstr("from layers mask", option->key) && option->kind == OPTION_TEXT;
    int choices = 0;
    while (option->choices && option->choices[choices])
        choices++;
    for (int item = 0; item < count; item++) {
        WRITE(draft, item ? "," : "=");
        const char *word = names_layers ? ONE_OF(draft, const char *, "a", "b", "b", "c", "c", "d")
                           : choices    ? option->choices[below(draft, choices)]
                           : option->kind == OPTION_FLAG ? ONE_OF(draft, const char *, "0", "1", "1")
                                                         : nullptr;
        if (word)
            WRITE(draft, "%s", word);
        else
            write_number(draft, option);
    }
}

static void write_layer(Draft *draft, LayerHelp type) {
    const char *input = below(draft, 10) ? "a" : "d";
    WRITE(draft, "\n[empty] input=%s\n[%s]", input, type.name);
    int count = 0;
    while (type.options[0][count].key)
        count++;
    for (const Option *option = type.options[0]; option->key; option++) {
        if (option->kind == OPTION_UNUSED || !(option->required || below(draft, count + 2) < 2))
            continue;
        WRITE(draft, " %s", option->key);
        write_value(draft, option);
    }
    if (type.options[2] && below(draft, 2)) /* it has the keys of a Finish */
        WRITE(draft, " activation=tanh");
}

/* ---- Running ---- */

/* Or else it is refused, or too large for a test. */
static bool can_run(const char *cfg, Device *device, int batch) {
    Error error = {""};
    Config *config = config_parse(cfg, "a.cfg", &error);
    assert_succeeds(config, error);
    Net *net = net_create(config, device, &error);
    size_t bytes = 0;
    bool accepted = net && net_measure(net, NET_GRADIENTS, batch, &bytes, &error);
    if (!accepted && (strncmp(error.message, "a.cfg:7: ", 9) != 0 || strstr(error.message, "layer -1")))
        FAIL_TEST("%s\ngives '%s'", cfg, error.message);
    bool runs = accepted && bytes <= MAX_BYTES && net_parameters(net)->floats <= MAX_VALUES &&
                shape_count(net_output_shape(net)) <= MAX_VALUES;
    net_destroy(net);
    config_destroy(config);
    return runs;
}

static void fill(Shape shape, float *stored, uint64_t seed) {
    Values values = seeded_values(seed, "", shape_count(shape));
    if (stored)
        tensor_from_pytorch(shape, values.items, stored);
    free(values.items);
}

static void run_step(const Trial *trial, int batch) {
    Error error;
    assert_succeeds(net_plan(trial->net, NET_GRADIENTS, batch, &error), error);
    for (int i = 0; i < net_output_count(trial->net); i++) {
        NetOutput output = net_output_at(trial->net, i);
        fill(output.is_loss ? output.target_shape : output.shape,
             output.is_loss ? output.targets : output.gradient, 100 + (uint64_t)i);
    }
    for (int i = 0; i < net_input_count(trial->net); i++)
        fill(net_input_at(trial->net, i).shape, net_input_at(trial->net, i).values, (uint64_t)i);
    Pass pass = {.scored = true, .loss_scale = 1};
    net_forward(trial->net, &pass);
    net_backward(trial->net, &pass);
}

static void expect_alike(const char *cfg, const char *what, Values one, Values other) {
    assert_int_equal(one.count, other.count);
    float largest = 1;
    for (int64_t i = 0; i < one.count; i++)
        largest = fmaxf(largest, fabsf(one.items[i]));
    for (int64_t i = 0; i < one.count; i++)
        if (fabsf(one.items[i] - other.items[i]) > 1e-3 * largest ||
            isnan(one.items[i]) != isnan(other.items[i]))
            FAIL_TEST("%s\nhas %g or %g in %s", cfg, one.items[i], other.items[i], what);
    free(one.items);
    free(other.items);
}

static void expect_same_results(const char *cfg, const Net *one, const Net *other) {
    NetOutput outputs[] = {net_output_at(one, net_output_count(one) - 1),
                           net_output_at(other, net_output_count(other) - 1)};
    if (!shape_same_sizes(outputs[0].shape, outputs[1].shape))
        FAIL_TEST("%s\ngives %s or %s", cfg, shape_text(outputs[0].shape).text,
                  shape_text(outputs[1].shape).text);
    expect_alike(cfg, "the output", tensor_values(outputs[0].shape, outputs[0].values),
                 tensor_values(outputs[1].shape, outputs[1].values));
    for (int i = 0; i < net_input_count(one); i++) {
        NetInput left = net_input_at(one, i), right = net_input_at(other, i);
        if (left.gradient)
            expect_alike(cfg, "an input's gradient", tensor_values(left.shape, left.gradient),
                         tensor_values(right.shape, right.gradient));
    }
    const Parameters *left = net_parameters(one), *right = net_parameters(other);
    for (int i = 0; i < left->count; i++)
        expect_alike(cfg, left->list[i].name, parameter_values(&left->list[i], left->gradients),
                     parameter_values(&right->list[i], right->gradients));
}

static bool try_draft(const Draft *draft, Setup setup, Device *device, int batch, bool draws) {
    bool runs = can_run(draft->cfgs[0], device, batch);
    if (!can_run(draft->cfgs[1], device, batch) || !runs)
        return false;
    Trial trials[LAYOUTS];
    for (int layout = 0; layout < LAYOUTS; layout++) {
        setup.fused = layout == 0;
        setup.buffers_apart = setup_is_cuda(setup) && !setup.fused;
        trials[layout] = trial_open("a.cfg", draft->cfgs[layout], 0, setup, 1);
        int rank = net_output_shape(trials[layout].net).rank;
        run_step(&trials[layout], batch);
        if (net_output_shape(trials[layout].net).rank != rank)
            FAIL_TEST("%s\nchanges its rank with the batch", draft->cfgs[0]);
    }
    if (!draft->is_wild && !draws)
        expect_same_results(draft->cfgs[0], trials[0].net, trials[1].net);
    for (int layout = 0; layout < LAYOUTS; layout++)
        trial_close(&trials[layout]);
    return true;
}

static void try_type(LayerHelp type, Setup setup) {
    /* What these give follows from a value's place in memory. */
    bool draws = strcmp(type.name, "dropout") == 0 || strcmp(type.name, "random") == 0;
    setup.threads = 1;
    Device *device = setup_open(setup);
    int ran = 0;
    for (int round = 0; round < MAX_ROUNDS && (round < ROUNDS || ran < FEWEST_RUNS); round++) {
        Draft draft = {random_stream(0, RANDOM_DROPOUT, (uint64_t)round)};
        write_inputs(&draft);
        write_layer(&draft, type);
        ran += try_draft(&draft, setup, device, 1 + below(&draft, 3), draws);
        for (int layout = 0; layout < LAYOUTS; layout++)
            free(draft.cfgs[layout]);
    }
    device_close(device);
    assert_true(ran > 0);
}

static void is_refused_or_runs_alike(void **state) {
    for (int index = 0; index < back_end_count(); index++)
        try_type(*(LayerHelp *)*state, back_end_at(index));
}

/* An argument selects one type. */
int main(int argc, char **argv) {
    int failures = 0;
    for (int index = 0; index < layer_type_count(); index++) {
        LayerHelp type = layer_type_help(index);
        const struct CMUnitTest tests[] = {{type.name, is_refused_or_runs_alike, .initial_state = &type}};
        if (argc < 2 || strcmp(argv[1], type.name) == 0)
            failures += cmocka_run_group_tests(tests, nullptr, nullptr);
    }
    return failures > 0;
}
