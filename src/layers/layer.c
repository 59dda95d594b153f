/* What all layer types share. */
#include "base/memory.h"
#include "layers/list.h"

#include <math.h>

const Option layer_options[] = {
    TEXT_OPTION(CommonOptions, name,
                .help = "names the layer for other layers, in model files, and in name.key=value"),
    TEXT_OPTION(CommonOptions, input, .fallback_help = "the previous layer",
                .help = "the layer to read: a name, an index, a negative number to count back, or 'input'"),
    TEXT_OPTION(CommonOptions, share,
                .help = "an earlier layer whose weights and statistics this one uses too"),
    TEXT_OPTION(CommonOptions, share_index, .help = "darknet's way to write share"),
    FLOAT_OPTION(CommonOptions, learning_rate, .fallback = 1,
                 .help = "multiplies the learning rate; 0 freezes the layer"),
    INT_OPTION(CommonOptions, stopbackward, .help = "if not 0, freezes this layer and all before it"),
    FLOAT_OPTION(CommonOptions, loss_weight, .fallback = 1,
                 .help = "multiplies a loss in the sum that training lowers"),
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

bool layer_read(Layer *layer, Error *error) {
    const LayerType *type = layer->type = layer_type_find(layer->section, error);
    if (!type)
        return false;
    layer->state = allocate(1, type->state_size);
    const Option *const tables[] = {type->options, layer_options, type->finish_options, NULL};
    return options_check_keys(layer->section, tables, error) &&
           options_read(layer->section, type->options, layer->state, error) &&
           options_read(layer->section, layer_options, &layer->common, error) &&
           (!type->finish_options ||
            options_read(layer->section, type->finish_options, &layer->finish, error));
}

Place layer_place(const Layer *layer, const char *key) {
    const Entry *entry = section_find(layer->section, key);
    return entry ? entry->place : layer->section->place;
}

bool layer_read_axis(const Layer *layer, const Setup *setup, const char *key, int given, int rank,
                     int *axis) {
    if (given < -rank || given >= rank)
        return FAIL_AT(setup->error, layer_place(layer, key),
                       "%s= has %d, but there are %d axes with the batch; use %d to %d", key, given, rank,
                       -rank, rank - 1);
    *axis = given < 0 ? given + rank : given;
    return true;
}

static bool check_whole(const Layer *layer, const Setup *setup, const char *key, const Numbers *given) {
    for (const double *item = given->items; item < given->items + given->count; item++)
        if (*item != floor(*item) || fabs(*item) > INT32_MAX)
            return FAIL_AT(setup->error, layer_place(layer, key),
                           "%s= has %g, and takes only whole numbers up to %d", key, *item, INT32_MAX);
    return true;
}

bool layer_read_axes(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int rank,
                     int axes[MAX_RANK]) {
    if (!check_whole(layer, setup, key, given))
        return false;
    bool seen[MAX_RANK] = {false};
    for (int item = 0, axis = 0; item < given->count; item++) {
        if (!layer_read_axis(layer, setup, key, (int)given->items[item], rank, &axis))
            return false;
        if (seen[axis])
            return FAIL_AT(setup->error, layer_place(layer, key), "%s= has axis %d twice", key, axis);
        seen[axis] = true;
        axes[item] = axis;
    }
    return true;
}

bool layer_read_shape(const Layer *layer, const Setup *setup, const char *key, const Numbers *given,
                      int batch, Shape *shape) {
    if (given->count >= MAX_RANK)
        return FAIL_AT(setup->error, layer_place(layer, key), "%s= has %d sizes, and the limit is %d", key,
                       given->count, MAX_RANK - 1);
    if (!check_whole(layer, setup, key, given))
        return false;
    *shape = (Shape){given->count + 1, {batch}, false};
    for (int item = 0; item < given->count; item++)
        shape->sizes[item + 1] = (int)given->items[item];
    return true;
}

bool layer_check_size(const Layer *layer, Error *error) {
    double count = 1;
    for (int axis = 0; axis < layer->shape.rank; axis++)
        count *= fmax(layer->shape.sizes[axis], 0);
    if (count == 0 || layer->shape.rank == 0)
        return FAIL_AT(error, layer->section->place, "[%s] would give no values at all: a batch of %d x %s",
                       layer->section->type, shape_batch(layer->shape), shape_text(layer->shape).text);
    if (count > MAX_TENSOR_VALUES || shape_height(layer->shape) > MAX_SIDE ||
        shape_width(layer->shape) > MAX_SIDE)
        return FAIL_AT(error, layer->section->place,
                       "[%s] would give a batch of %d x %s, past the limit of %d values or %d on a side; "
                       "use a smaller batch or input, or more subdivisions",
                       layer->section->type, shape_batch(layer->shape), shape_text(layer->shape).text,
                       MAX_TENSOR_VALUES, MAX_SIDE);
    return true;
}

bool layer_take_image(Layer *layer, const Setup *setup, int index) {
    layer_arrange_input(layer, setup, index, true);
    const Layer *input = layer->inputs[index];
    return shape_is_image(input->shape) ||
           FAIL_AT(setup->error, layer->section->place,
                   "[%s] takes channels x height x width, but layer %d gives %s; reshape it first",
                   layer->type->name, input->index, shape_text(input->shape).text);
}

void layer_reshape(Layer *layer, const Setup *setup, Shape shape) {
    Shape input = layer->inputs[0]->shape;
    layer->shape = shape_derived(input, shape.rank, shape.sizes);
    if (!shape_same_order(input, layer->shape)) {
        layer_arrange_input(layer, setup, 0, false);
        layer->shape.channels_last = false;
    }
    layer->is_identity = true;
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
