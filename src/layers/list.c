#include "layers/list.h"

#include "base/memory.h"
#include "layers/copying.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void copy_forward(const Layer *layer, const Call *call) {
    Source input = call->inputs[0];
    input.channels = call->output.channels;
    copy_channels(call, input, 0, call->output, 0, shape_rows(layer->shape), input.channels);
}

static void copy_backward(const Layer *layer, const Call *call) {
    Sink gradient = call->input_gradients[0];
    gradient.channels = call->output_gradient.channels;
    copy_channels(call, call->output_gradient, 0, gradient, 0, shape_rows(layer->shape), gradient.channels);
}

/* An identity that has a Finish to apply, or a gradient to stop, needs memory of its own after all. */
static void settle_identity(Layer *layer) {
    if (!layer->is_identity || layer->is_loss)
        return;
    layer->input_count = 1;
    if (!layer->has_bias && layer->finish.activation == ACTIVATION_LINEAR && !layer->no_gradient)
        return;
    layer->is_identity = layer->backward_needs_inputs = layer->backward_needs_output = false;
    layer->streams = shape_channels(layer->shape) == shape_channels(layer->inputs[0]->shape);
    layer->forward = copy_forward;
    layer->backward = copy_backward;
}

/* Forgets what the last plan's setup gave. */
static void start_afresh(Layer *layer, const LayerList *list) {
    const LayerType *type = layer->type;
    *layer = (Layer){
        .type = type,
        .section = layer->section,
        .index = layer->index,
        .whole = layer->whole,
        .state = layer->state,
        .common = layer->common,
        .finish = layer->finish,
        .has_bias = type->has_bias,
        .is_loss = type->is_loss,
        .no_gradient = type->no_gradient,
        .backward_needs_inputs = type->backward_needs_inputs,
        .backward_needs_output = type->backward_needs_output,
        .forward = type->forward,
        .backward = type->backward,
        .first_parameter = list->parameters_met,
        .all_parameters = {list->parameters_met},
        .borrows = list->loan.lender != nullptr,
    };
}

static void append(LayerList *list, Layer *layer) {
    layer->position = list->count;
    APPEND(list->order, list->count, layer); // NOLINT(bugprone-sizeof-expression): an array of pointers
}

static bool take_first_input(Layer *layer, const Setup *setup) {
    if (layer->type->ignores_previous)
        return !layer->common.input || FAIL_AT(setup->error, layer_place(layer, "input"),
                                               "input= means nothing to [%s]; remove it", layer->type->name);
    if (!layer->common.input)
        layer->inputs[layer->input_count++] = layer_previous(layer, setup);
    else if (!layer_add_inputs(layer, setup, "input", 1, MAX_INPUTS))
        return false;
    if (layer->input_count > 1)
        return FAIL_AT(setup->error, layer_place(layer, "input"),
                       "input= takes one layer; further ones go in from=");
    if (layer->type->takes_image && !layer_take_image(layer, setup, 0))
        return false;
    layer->shape = layer->inputs[0]->shape;
    return true;
}

static bool set_up(Layer *layer, const Setup *setup) {
    start_afresh(layer, setup->list);
    if (!take_first_input(layer, setup) || !layer->type->setup(layer, setup) ||
        !layer_check_size(layer, setup->error))
        return false;
    layer->has_bias |= layer->finish.batch_normalize;
    layer->own_parameter_count = layer->parameter_count;
    layer_add_finish_parameters(layer, setup);
    layer->all_parameters.count = setup->list->parameters_met - layer->all_parameters.first;
    settle_identity(layer);
    if (layer->target_shape.rank == 0)
        layer->target_shape = layer->shape;
    append(setup->list, layer);
    return !setup->list->refused_parameter;
}

/* ---- Shared weights ---- */

static bool check_loan(const Layer *layer, Loan loan, Error *error) {
    if (layer->all_parameters.count == 0)
        return layer->type == loan.lender->type ||
               FAIL_AT(error, loan.place, "this [%s] has no weights to share with layer %d",
                       layer->type->name, loan.lender->index);
    if (section_find(layer->section, "learning_rate") &&
        layer->common.learning_rate != loan.lender->common.learning_rate)
        return FAIL_AT(error, layer_place(layer, "learning_rate"),
                       "shared weights have one rate; give layer %d this learning_rate too",
                       loan.lender->index);
    return true;
}

/* The layer meets the lender's parameters, just as any layer meets its own again in a later plan. */
static bool set_up_borrower(Layer *layer, const Setup *setup, const char *key) {
    LayerList *list = setup->list;
    Loan outer = list->loan, loan = {layer_find(layer, setup, key), layer_place(layer, key)};
    if (!loan.lender)
        return false;
    int met = list->parameters_met;
    list->loan = loan;
    list->parameters_met = (int)loan.lender->all_parameters.first;
    bool done = set_up(layer, setup);
    list->loan = outer;
    list->parameters_met = met;
    for (int64_t index = 0; index < loan.lender->all_parameters.count; index++)
        list->parameters[loan.lender->all_parameters.first + index].is_shared = true;
    return done && check_loan(layer, loan, setup->error);
}

bool layer_set_up(Layer *layer, const Setup *setup) {
    const CommonOptions *common = &layer->common;
    if (common->share && common->share_index)
        return FAIL_AT(setup->error, layer_place(layer, "share_index"),
                       "share_index= means the same as share=; remove one");
    if (common->share || common->share_index)
        return set_up_borrower(layer, setup, common->share ? "share" : "share_index");
    return set_up(layer, setup);
}

/* ---- Parts ---- */

static Layer *add_parts(LayerList *list, const Layer *whole, Config *config, int count) {
    Layer *parts = allocate((size_t)count, sizeof *parts);
    for (int index = 0; index < count; index++)
        parts[index] = (Layer){
            .section = config ? &config->sections[index + 1] : whole->section,
            .index = whole->index,
            .whole = whole,
        };
    APPEND(list->parts, list->parts_count, (Parts){config, parts, count});
    return parts;
}

void layer_arrange_input(Layer *layer, const Setup *setup, int index, bool channels_last) {
    const Layer *input = layer->inputs[index];
    if (input->shape.rank != 4 || input->shape.channels_last == channels_last)
        return;
    Layer *part = add_parts(setup->list, layer, nullptr, 1);
    part->type = &layout_layer;
    start_afresh(part, setup->list);
    part->inputs[part->input_count++] = input;
    layout_layer.setup(part, setup);
    append(setup->list, part);
    layer->inputs[index] = part;
}

/* Errors in the parts point at the user's section, and at its key of the same name if it has one. */
static Config *parse_parts(const Layer *whole, char *words, Error *error) {
    for (char *blank = strchr(words, ' '); blank; blank = strchr(blank, ' '))
        *blank = '\n';
    char *text = format_text("[net]\n%s", words);
    Config *config = config_parse(text, whole->type->name, error);
    free(text);
    for (int index = 0; config && index < config->section_count; index++) {
        Section *section = &config->sections[index];
        section->place = whole->section->place;
        for (Entry *entry = section->entries; entry < section->entries + section->entry_count; entry++)
            entry->place = layer_place(whole, entry->key);
    }
    return config;
}

static const Layer *set_up_parts(const Layer *whole, const Setup *setup, Config *config) {
    int count = config->section_count - 1;
    Layer *parts = add_parts(setup->list, whole, config, count);
    Setup inner = *setup;
    inner.layers = parts;
    for (Layer *part = parts; part < parts + count; part++) {
        if (!layer_read(part, setup->error))
            return nullptr;
        part->common.learning_rate *= whole->common.learning_rate;
        if (!layer_set_up(part, &inner))
            return nullptr;
    }
    return count > 0 ? &parts[count - 1] : whole->inputs[0];
}

bool layer_expand(Layer *layer, const Setup *setup, const char *format, ...) {
    char *words = nullptr;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&words, format, arguments);
    va_end(arguments);
    if (length < 0)
        return FAIL(setup->error, "out of memory");
    Config *config = parse_parts(layer, words, setup->error);
    free(words);
    const Layer *last = config ? set_up_parts(layer, setup, config) : nullptr;
    if (!last)
        return FAIL(setup->error, "%s (inside this [%s])", setup->error->message, layer->type->name);
    layer->inputs[0] = last;
    layer->constant_inputs[0] = layer->is_loss = layer->no_gradient = false;
    layer->shape = last->shape;
    layer->is_identity = layer->is_expanded = true;
    layer->first_parameter = setup->list->parameters_met;
    return true;
}

void layer_list_restart(LayerList *list) {
    for (const Parts *parts = list->parts; parts < list->parts + list->parts_count; parts++) {
        for (int index = 0; index < parts->count; index++)
            free(parts->layers[index].state);
        free(parts->layers);
        config_destroy(parts->config);
    }
    free(list->parts);
    free(list->order);
    *list = (LayerList){
        .parameters = list->parameters, .parameter_count = list->parameter_count, .floats = list->floats};
}

void layer_list_release(LayerList *list) {
    layer_list_restart(list);
    for (int index = 0; index < list->parameter_count; index++)
        free(list->parameters[index].name);
    free(list->parameters);
}
