/* How layers get their parameters. */
#include "base/memory.h"
#include "base/numbers.h"
#include "layers/list.h"

#include <stdlib.h>
#include <string.h>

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

static bool has_suffix(const Parameter *parameter, const char *suffix) {
    size_t length = strlen(parameter->name), tail = strlen(suffix);
    return length > tail && strcmp(parameter->name + length - tail, suffix) == 0;
}

static bool is_stored_alike(const Parameter *lent, const Parameter *wanted) {
    int outputs = wanted->outputs ? wanted->outputs : (int)lent->count;
    return lent->outputs == outputs && lent->taps == MAX(wanted->taps, 1);
}

static bool check_borrowed(const LayerList *list, const char *suffix, const Parameter *wanted, Error *error) {
    Loan loan = list->loan;
    const Parameter *lent = list->parameters_met < range_end(loan.lender->all_parameters)
                                ? &list->parameters[list->parameters_met]
                                : nullptr;
    if (!lent || !has_suffix(lent, suffix))
        return FAIL_AT(error, loan.place, "layer %d has no %s to share; give both layers the same options",
                       loan.lender->index, suffix);
    if (!shape_same_sizes(lent->shape, wanted->shape))
        return FAIL_AT(error, loan.place, "%s is %s, and this layer needs %s", lent->name,
                       whole_shape_text(lent->shape).text, whole_shape_text(wanted->shape).text);
    return is_stored_alike(lent, wanted) ||
           FAIL_AT(error, loan.place,
                   "%s is kept in another order than this layer needs; share between "
                   "layers of one type, with inputs of one shape",
                   lent->name);
}

static bool check_parameter(const Layer *layer, const Setup *setup, const char *suffix,
                            const Parameter *parameter) {
    const LayerList *list = setup->list;
    Shape shape = parameter->shape;
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    if (count < 1 || count > MAX_TENSOR_VALUES)
        return FAIL_AT(setup->error, layer->section->place,
                       "the %s of [%s] would have %.3g values, and the limit is %.3g", suffix,
                       layer->type->name, count, (double)MAX_TENSOR_VALUES);
    if (list->loan.lender)
        return check_borrowed(list, suffix, parameter, setup->error);
    if (list->parameters_met < list->parameter_count &&
        !shape_same_sizes(list->parameters[list->parameters_met].shape, shape))
        return FAIL_AT(setup->error, layer->section->place,
                       "the %s of [%s] would change its size with the batch; keep the batch on axis 0",
                       suffix, layer->type->name);
    return true;
}

void layer_add_parameter(Layer *layer, const Setup *setup, const char *suffix, Parameter parameter) {
    LayerList *list = setup->list;
    list->refused_parameter = list->refused_parameter || !check_parameter(layer, setup, suffix, &parameter);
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
