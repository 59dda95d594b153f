/* Brings earlier layers' outputs forward, joined along the channels. */
#include "base/numbers.h"
#include "layers/layer.h"

typedef struct {
    const char *layers;
    int groups, group_id;
} Route;

static const Option options[] = {
    TEXT_OPTION(Route, layers, .required = true,
                .help = "the layers to join: names, indices, or negative numbers that count back from here"),
    INT_OPTION(Route, groups, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "splits each one's channels into this many equal blocks"),
    INT_OPTION(Route, group_id, .max = MAX_CHANNELS, .help = "which block to take, from 0"),
    END_OPTIONS,
};

static bool check_input(const Layer *layer, const Layer *input, Error *error) {
    const Route *self = layer->state;
    const Layer *first = layer->inputs[0];
    if (shape_batch(input->shape) != shape_batch(first->shape))
        return FAIL_AT(error, layer_place(layer, "layers"),
                       "cannot join layers %d and %d, whose batches differ", first->index, input->index);
    if (shape_height(input->shape) != shape_height(first->shape) ||
        shape_width(input->shape) != shape_width(first->shape))
        return FAIL_AT(error, layer_place(layer, "layers"),
                       "cannot join layer %d (%s) and layer %d (%s), whose sizes differ; "
                       "choose a width and height that the net's strides divide",
                       first->index, shape_text(first->shape).text, input->index,
                       shape_text(input->shape).text);
    if (shape_channels(input->shape) % self->groups != 0)
        return FAIL_AT(error, layer_place(layer, "groups"),
                       "groups=%d does not divide the %d channels of layer %d", self->groups,
                       shape_channels(input->shape), input->index);
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    const Route *self = layer->state;
    if (self->group_id >= self->groups)
        return FAIL_AT(setup->error, layer_place(layer, "group_id"), "group_id=%d must be below groups=%d",
                       self->group_id, self->groups);
    if (!layer_add_inputs(layer, setup, "layers"))
        return false;
    layer->shape = layer->inputs[0]->shape;
    layer->is_identity = layer->input_count == 1 && self->groups == 1;
    if (layer->is_identity)
        return true;
    int64_t channels = 0;
    for (int index = 0; index < layer->input_count; index++) {
        if (!layer_take_image(layer, setup, index) || !check_input(layer, layer->inputs[index], setup->error))
            return false;
        channels += shape_channels(layer->inputs[index]->shape) / self->groups;
    }
    layer->shape = layer->inputs[0]->shape;
    layer->shape.sizes[1] = (int)MIN(channels, MAX_TENSOR_VALUES);
    layer->streams = true;
    return true;
}

static void forward(const Layer *layer, const Call *call) {
    const Route *self = layer->state;
    for (int index = 0, done = 0; index < layer->input_count; index++) {
        int block = call->inputs[index].channels / self->groups;
        copy_channels(call, call->inputs[index], self->group_id * block, call->output, done,
                      shape_rows(layer->shape), block);
        done += block;
    }
}

static void backward(const Layer *layer, const Call *call) {
    const Route *self = layer->state;
    int64_t rows = shape_rows(layer->shape);
    for (int index = 0, done = 0; index < layer->input_count; index++) {
        Sink gradient = call->input_gradients[index];
        int block = shape_channels(layer->inputs[index]->shape) / self->groups;
        for (int group = 0; group < self->groups && gradient.data; group++)
            copy_channels(call, group == self->group_id ? call->output_gradient : (Source){0}, done, gradient,
                          group * block, rows, block);
        done += block;
    }
}

const LayerType route_layer = {
    .name = "route",
    .summary = "brings earlier layers' outputs forward, joined along the channels",
    .options = options,
    .state_size = sizeof(Route),
    .ignores_previous = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
