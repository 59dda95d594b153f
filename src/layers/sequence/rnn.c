/* [rnn], [gru] and [lstm], as PyTorch's. layers= expands into single levels with dropout between them. */
#include "base/memory.h"
#include "layers/sequence/recurrent.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_LEVELS = 64 };

typedef struct {
    Recurrent recurrent;
    const char *from;
    int output, layers, projection;
    float dropout;
    bool bidirectional, bias, last, states;
    CellKind nonlinearity;
} Rnn;

static const char *const nonlinearities[] = {[CELL_TANH] = "tanh", [CELL_RELU] = "relu", nullptr};

/* clang-format off */
#define SHARED_OPTIONS \
    INT_OPTION(Rnn, output, .fallback = 1, .min = 1, .max = MAX_CHANNELS, .help = "units in each direction"), \
    INT_OPTION(Rnn, layers, .fallback = 1, .min = 1, .max = MAX_LEVELS, .help = "levels, each on the one before"), \
    FLAG_OPTION(Rnn, bidirectional, .help = "also runs from the end, and puts the two results side by side"), \
    FLOAT_OPTION(Rnn, dropout, .max = 1, .help = "share of the values to drop between levels"), \
    FLAG_OPTION(Rnn, bias, .fallback = 1, .help = "whether the gates have biases"), \
    FLAG_OPTION(Rnn, last, .help = "gives only the last output of each direction, with no time axis"), \
    FLAG_OPTION(Rnn, states, .help = "gives the state after the last step, as (layers * directions) x units; " \
                                     "an LSTM's rows have the output and then the memory")
#define STATE_OPTION(what) \
    TEXT_OPTION(Rnn, from, .fallback_help = "zeros", \
                .help = what " before the first step, as (layers * directions) x units")
/* clang-format on */

static const Option rnn_options[] = {
    SHARED_OPTIONS,
    CHOICE_OPTION(Rnn, nonlinearity, .choices = nonlinearities, .help = "applied at each step"),
    STATE_OPTION("the outputs"),
    END_OPTIONS,
};

static const Option gru_options[] = {SHARED_OPTIONS, STATE_OPTION("the outputs"), END_OPTIONS};

static const Option lstm_options[] = {
    SHARED_OPTIONS,
    INT_OPTION(Rnn, projection, .max = MAX_CHANNELS,
               .help = "if not 0, projects each output to this many values"),
    STATE_OPTION("the outputs, and perhaps the memories,"),
    END_OPTIONS,
};

static bool check_states(const Layer *layer, const Setup *setup) {
    const Rnn *self = layer->state;
    const RecurrenceShape *shape = &self->recurrent.shape;
    int count = self->layers * self->recurrent.directions;
    for (int index = 1; index < layer->input_count; index++) {
        int width = index == 1 ? shape->outputs : shape->cell.units;
        Shape given = layer->inputs[index]->shape;
        if (!shape_same_sizes(given, (Shape){3, {shape->batch, count, width}, false}) &&
            !(count == 1 && shape_same_sizes(given, (Shape){2, {shape->batch, width}, false})))
            return FAIL_AT(setup->error, layer_place(layer, "from"),
                           "%s gives a batch of %d x %s, and this state must be a batch of %d x %dx%d",
                           layer_text(layer->inputs[index]).text, shape_batch(given), shape_text(given).text,
                           shape->batch, count, width);
    }
    return true;
}

/* With its [dropout]. */
static int parts_of_a_level(const Rnn *stack) {
    return stack->states ? 3 : 2;
}

static bool expand_levels(Layer *layer, const Setup *setup) {
    const Rnn *self = layer->state;
    if (self->states && self->layers > MAX_INPUTS)
        return FAIL_AT(setup->error, layer_place(layer, "layers"), "states=1 allows at most %d levels",
                       MAX_INPUTS);
    static const char *const starts[] = {"", "", " from=input1", " from=input1,input2"};
    char own_key[32] = "";
    if (self->projection)
        snprintf(own_key, sizeof own_key, " projection=%d", self->projection);
    char *level = format_text("[%s] output=%d bidirectional=%d bias=%d%s%s%s", layer->type->name,
                              self->output, self->bidirectional, self->bias, starts[layer->input_count],
                              own_key, self->nonlinearity == CELL_RELU ? " nonlinearity=relu" : "");
    char *text = nullptr;
    for (int count = 1; count < self->layers; count++) {
        /* A layer has one result, so a level's state takes a second run with the same weights. */
        if (self->states)
            append_text(&text, "%s states=1 %s input=-2 share=-1", level, level);
        append_text(&text, "%s [dropout] probability=%.9g ", self->states ? "" : level, self->dropout);
    }
    append_text(&text, "%s last=%d states=%d", level, self->last, self->states);
    for (int count = 0; self->states && count < self->layers; count++)
        append_text(&text, count ? ",%d" : " [route] layers=%d", count * parts_of_a_level(self));
    bool expanded = layer_expand(layer, setup, "%s", text);
    free(text);
    free(level);
    return expanded;
}

static void add_weights(Layer *layer, const Setup *setup, int level, bool reverse) {
    const Rnn *self = layer->state;
    const RecurrenceShape *shape = &self->recurrent.shape;
    int gates = cell_gates(shape->cell);
    const struct {
        const char *name;
        bool present;
        int outputs, inputs;
    } all[] = {
        [INPUT_WEIGHTS] = {"weight_ih", true, gates, shape_channels(layer->inputs[0]->shape)},
        [STATE_WEIGHTS] = {"weight_hh", true, gates, shape->outputs},
        [INPUT_BIAS] = {"bias_ih", self->bias, gates},
        [STATE_BIAS] = {"bias_hh", self->bias, gates},
        [PROJECTION] = {"weight_hr", shape->projects, shape->outputs, shape->cell.units},
    };
    for (WeightUse use = INPUT_WEIGHTS; use <= PROJECTION; use++) {
        char name[40];
        snprintf(name, sizeof name, "%s_l%d%s", all[use].name, level, reverse ? "_reverse" : "");
        if (all[use].present)
            recurrent_add_weights(layer, setup, use, name, all[use].outputs, all[use].inputs);
    }
}

static bool setup_with(Layer *layer, const Setup *setup, CellKind kind) {
    Rnn *self = layer->state;
    Recurrent *recurrent = &self->recurrent;
    if (self->states && self->last)
        return FAIL_AT(setup->error, layer_place(layer, "last"),
                       "last=1 and states=1 each choose the result; remove one");
    if (!recurrent_start(layer, setup, (Cell){kind, self->output, .feedback = 1}))
        return false;
    recurrent->directions = 1 + self->bidirectional;
    recurrent->result = self->states ? GIVES_STATES : self->last ? GIVES_LAST_OUTPUTS : GIVES_ALL_OUTPUTS;
    recurrent->shape.projects = self->projection > 0;
    if (self->projection)
        recurrent->shape.outputs = recurrent->shape.fed = self->projection;
    bool is_level = layer->whole && layer->whole->type == layer->type;
    if (!layer_add_inputs(layer, setup, "from", 0, kind == CELL_LSTM ? 2 : 1) ||
        (!is_level && !check_states(layer, setup)))
        return false;
    if (self->layers > 1)
        return expand_levels(layer, setup);

    int level = is_level ? (int)(layer - setup->layers) / parts_of_a_level(layer->whole->state) : 0;
    recurrent->first_state = level * recurrent->directions;
    for (int direction = 0; direction < recurrent->directions; direction++)
        add_weights(layer, setup, level, direction > 0);
    return recurrent_finish(layer, setup);
}

static bool setup_rnn(Layer *layer, const Setup *setup) {
    return setup_with(layer, setup, ((const Rnn *)layer->state)->nonlinearity);
}

static bool setup_gru(Layer *layer, const Setup *setup) {
    return setup_with(layer, setup, CELL_GRU);
}

static bool setup_lstm(Layer *layer, const Setup *setup) {
    return setup_with(layer, setup, CELL_LSTM);
}

#define RECURRENT_LAYER(type, text) \
    {.name = #type,                 \
     .summary = (text),             \
     .options = type##_options,     \
     .state_size = sizeof(Rnn),     \
     .setup = setup_##type,         \
     .prepare = recurrent_prepare,  \
     .forward = recurrent_forward,  \
     .backward = recurrent_backward}

const LayerType rnn_layer =
    RECURRENT_LAYER(rnn, "a plain recurrent layer on time x features, as PyTorch's nn.RNN");
const LayerType gru_layer =
    RECURRENT_LAYER(gru, "gated recurrent units on time x features, as PyTorch's nn.GRU");
const LayerType lstm_layer =
    RECURRENT_LAYER(lstm, "long short-term memory on time x features, as PyTorch's nn.LSTM");
