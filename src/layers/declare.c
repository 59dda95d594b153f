/* How layers get their parameters. */
#include "base/memory.h"
#include "base/numbers.h"
#include "layers/list.h"

#include <stdlib.h>

static char *parameter_name(const Layer *layer, const char *suffix) {
    char *name = format_text("%s", suffix);
    for (; layer; layer = layer->whole) {
        char *inner = name;
        if (layer->common.name)
            name = format_text("%s.%s", layer->common.name, inner);
        else if (!layer->whole)
            name = format_text("%d.%s", layer->index, inner);
        if (name != inner)
            free(inner);
    }
    return name;
}

static bool check_parameter(const Layer *layer, const Setup *setup, const char *suffix, Shape shape) {
    const LayerList *list = setup->list;
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    if (count < 1 || count > MAX_TENSOR_VALUES)
        return FAIL_AT(setup->error, layer->section->place,
                       "the %s of [%s] would have %.3g values, and the limit is %.3g", suffix,
                       layer->type->name, count, (double)MAX_TENSOR_VALUES);
    if (list->parameters_met < list->parameter_count &&
        !shape_same_sizes(list->parameters[list->parameters_met].shape, shape))
        return FAIL_AT(setup->error, layer->section->place,
                       "the %s of [%s] would change its size with the batch; keep the batch on axis 0",
                       suffix, layer->type->name);
    return true;
}

void layer_add_parameter(Layer *layer, const Setup *setup, const char *suffix, Parameter parameter) {
    LayerList *list = setup->list;
    list->refused_parameter =
        list->refused_parameter || !check_parameter(layer, setup, suffix, parameter.shape);
    if (list->refused_parameter)
        return;
    layer->parameter_count++;
    if (list->parameters_met++ < list->parameter_count)
        return;
    parameter.name = parameter_name(layer, suffix);
    parameter.layer = layer->index;
    parameter.count = shape_count(parameter.shape);
    parameter.outputs = parameter.outputs ? parameter.outputs : (int)parameter.count;
    parameter.inputs = MAX(parameter.inputs, 1);
    parameter.taps = MAX(parameter.taps, 1);
    parameter.offset = list->floats;
    parameter.rate =
        parameter.role == PARAMETER_STATISTIC || parameter.whitens ? 0 : layer->common.learning_rate;
    list->floats += round_up(parameter.count, PARAMETER_ALIGNMENT);
    APPEND(list->parameters, list->parameter_count, parameter);
}

void layer_add_finish_parameters(Layer *layer, const Setup *setup) {
    Parameter vector = {.role = PARAMETER_BIAS, .shape = {1, {shape_channels(layer->shape)}, false}};
    if (!layer->finish.batch_normalize) {
        if (layer->has_bias)
            layer_add_parameter(layer, setup, "bias", vector);
        return;
    }
    Parameter ones = vector;
    ones.start = 1;
    layer_add_parameter(layer, setup, "norm.weight", ones);
    layer_add_parameter(layer, setup, "norm.bias", vector);
    vector.role = ones.role = PARAMETER_STATISTIC;
    layer_add_parameter(layer, setup, "norm.running_mean", vector);
    layer_add_parameter(layer, setup, "norm.running_var", ones);
    layer_add_parameter(layer, setup, "norm.batches",
                        (Parameter){.role = PARAMETER_STATISTIC, .shape = {1, {1}, false}});
}
