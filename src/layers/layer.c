/* What all layer types share. */
#include "layers/layer.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>

const Option layer_options[] = {
    TEXT_OPTION(Layer, name,
                .help = "names the layer's tensors in model files, and the layer in name.key=value"),
    FLOAT_OPTION(Layer, learning_rate, .fallback = 1,
                 .help = "multiplies the learning rate; 0 freezes the layer"),
    INT_OPTION(Layer, stopbackward, .help = "if not 0, freezes this layer and all before it"),
    END_OPTIONS,
};

const Option no_options[] = {END_OPTIONS};

#define ACTIVATION_OPTION(usual)                                                        \
    CHOICE_OPTION(Finish, activation, .fallback = (usual), .choices = activation_names, \
                  .help = "applied last")

const Option weighted_finish_options[] = {
    FLAG_OPTION(Finish, batch_normalize, .help = "batch norm in place of the bias"),
    ACTIVATION_OPTION(ACTIVATION_LOGISTIC),
    END_OPTIONS,
};

const Option plain_finish_options[] = {ACTIVATION_OPTION(ACTIVATION_LINEAR), END_OPTIONS};

bool layer_read_options(Layer *layer, Error *error) {
    const LayerType *type = layer->type;
    const Option *const tables[] = {type->options, layer_options, type->finish_options, NULL};
    return options_check_keys(layer->section, tables, error) &&
           options_read(layer->section, type->options, layer->state, error) &&
           options_read(layer->section, layer_options, layer, error) &&
           (!type->finish_options ||
            options_read(layer->section, type->finish_options, &layer->finish, error));
}

Place layer_place(const Layer *layer, const char *key) {
    const Entry *entry = section_find(layer->section, key);
    return entry ? entry->place : layer->section->place;
}

bool layer_add_inputs(Layer *layer, const Setup *setup, const char *key, const Numbers *references) {
    if (layer->input_count + references->count > MAX_INPUTS)
        return FAIL_AT(setup->error, layer_place(layer, key), "a layer can have at most %d inputs",
                       MAX_INPUTS);
    for (int item = 0; item < references->count; item++) {
        double reference = references->items[item];
        double index = reference < 0 ? layer->index + reference : reference;
        if (index != floor(index) || index < -1 || index >= layer->index)
            return FAIL_AT(setup->error, layer_place(layer, key),
                           "'%s' has %g, which is no earlier layer; this is layer %d, counting from 0", key,
                           reference, layer->index);
        layer->inputs[layer->input_count++] = &setup->layers[(int)index];
    }
    return true;
}

bool layer_check_size(const Layer *layer, Error *error) {
    double count = 1;
    for (int axis = 0; axis < layer->shape.rank; axis++)
        count *= layer->shape.sizes[axis];
    if (count > MAX_TENSOR_VALUES || shape_height(layer->shape) > MAX_SIDE ||
        shape_width(layer->shape) > MAX_SIDE)
        return FAIL_AT(error, layer->section->place,
                       "[%s] would give a batch of %d x %s, past the limit of %d values or %d on a side; "
                       "use a smaller batch or input, or more subdivisions",
                       layer->section->type, shape_batch(layer->shape), shape_text(layer->shape).text,
                       MAX_TENSOR_VALUES, MAX_SIDE);
    return true;
}

void layer_add_parameter(Layer *layer, const Setup *setup, const char *suffix, Parameter parameter) {
    ParameterList *parameters = setup->parameters;
    if (layer->first_parameter + layer->parameter_count++ < parameters->count)
        return;
    parameter.name =
        layer->name ? format_text("%s.%s", layer->name, suffix) : format_text("%d.%s", layer->index, suffix);
    parameter.layer = layer->index;
    parameter.inputs = MAX(parameter.inputs, 1);
    parameter.taps = MAX(parameter.taps, 1);
    parameter.count = shape_count(parameter.shape);
    parameter.offset = parameters->floats;
    parameter.rate = parameter.role == PARAMETER_STATISTIC || parameter.whitens ? 0 : layer->learning_rate;
    parameters->floats += round_up(parameter.count, PARAMETER_ALIGNMENT);
    APPEND(parameters->list, parameters->count, parameter);
}

Slide slide_over(int inputs, int taps, int stride, int dilation, int padding) {
    int room = inputs + padding - (taps - 1) * dilation - 1;
    return (Slide){inputs, room < 0 ? 0 : room / stride + 1, taps, stride, dilation, padding / 2};
}

void copy_channels(const Call *call, Source from, int from_channel, Sink to, int to_channel, int64_t rows,
                   int channels) {
    if (channels > 0)
        call->backend->transfer(call->device,
                                &(Transfer){&from, 1, to, rows, channels, from_channel, to_channel});
}
