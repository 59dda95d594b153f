/* Sizes as values. They are known once the net is planned, so a step only copies them. */
#include "layers/copying.h"

typedef struct {
    int filters;
    Numbers size, stride, padding;
    bool same;
    Shape result;
} Measure;

static const Option conv_options[] = {
    INT_OPTION(Measure, filters, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "the convolution's output channels"),
    NUMBERS_OPTION(Measure, size, .min = 1, .fallback_help = "1",
                   .help = "its kernel's height and width, or one number for both"),
    NUMBERS_OPTION(Measure, stride, .min = 1, .fallback_help = "1", .help = "its steps down and across"),
    NUMBERS_OPTION(Measure, padding, .fallback_help = "0",
                   .help = "what it adds to the height and the width, both sides together"),
    FLAG_OPTION(Measure, same, .help = "in place of padding, pads as TensorFlow's SAME does"),
    END_OPTIONS,
};

static bool give(Layer *layer, Shape result) {
    ((Measure *)layer->state)->result = result;
    layer->shape = (Shape){1, {result.rank}};
    layer->table_bytes = (size_t)result.rank * sizeof(float);
    layer->streams = true;
    return true;
}

static bool set_up_shape(Layer *layer, const Setup *) {
    return give(layer, layer->shape);
}

static bool set_up_conv_shape(Layer *layer, const Setup *setup) {
    const Measure *self = layer->state;
    int64_t taps[] = {1, 1}, strides[] = {1, 1}, padding[] = {0, 0};
    if (!layer_check_image(layer, setup, 0) || !layer_read_list(layer, setup, "size", &self->size, 2, taps) ||
        !layer_read_list(layer, setup, "stride", &self->stride, 2, strides) ||
        !layer_read_list(layer, setup, "padding", &self->padding, 2, padding))
        return false;
    if (self->same && self->padding.count > 0)
        return FAIL_AT(setup->error, layer_place(layer, "padding"),
                       "same=1 takes the place of padding=; remove one");
    Shape result = layer->shape;
    result.sizes[1] = self->filters;
    for (int side = 0; side < 2; side++) {
        int64_t room = result.sizes[2 + side] + (self->same ? -1 : padding[side] - taps[side]);
        if (room < 0 || room >= INT32_MAX)
            return FAIL_AT(setup->error, layer_place(layer, "size"),
                           "this kernel and padding do not fit the input, %s; change either",
                           shape_text(layer->shape).text);
        result.sizes[2 + side] = (int)(room / strides[side] + 1);
    }
    return give(layer, result);
}

static void fill_table(const Layer *layer, void *table) {
    const Measure *self = layer->state;
    for (int axis = 0; axis < self->result.rank; axis++)
        ((float *)table)[axis] = (float)self->result.sizes[axis];
}

const LayerType shape_layer = {
    .name = "shape",
    .summary = "gives its input's sizes, the batch first",
    .options = no_options,
    .state_size = sizeof(Measure),
    .no_gradient = true,
    .setup = set_up_shape,
    .fill_table = fill_table,
    .forward = copy_table,
};

const LayerType conv_shape_layer = {
    .name = "conv_shape",
    .summary = "gives the sizes that a convolution of its input would have",
    .options = conv_options,
    .state_size = sizeof(Measure),
    .no_gradient = true,
    .setup = set_up_conv_shape,
    .fill_table = fill_table,
    .forward = copy_table,
};
