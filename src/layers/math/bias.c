/* Adds a learned number to each channel. */
#include "layers/math/mapping.h"

typedef struct {
    Map job;
    int axis;
} Bias;

static const Option options[] = {CHANNEL_AXIS_OPTION(Bias, "the axis of the channels"), END_OPTIONS};

static bool setup(Layer *layer, const Setup *setup) {
    const Bias *self = layer->state;
    int axis = 0;
    if (!layer_read_channel_axis(layer, setup, self->axis, &axis))
        return false;
    layer_start_map(layer, MAP_ADD, 1)->inputs[1].view = view_along(layer->shape, axis);
    layer_add_parameter(layer, setup, "bias",
                        (Parameter){.role = PARAMETER_BIAS, .shape = {1, {layer->shape.sizes[axis]}}});
    return true;
}

const LayerType bias_layer = {
    .name = "bias",
    .summary = "adds a learned number to each channel",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(Bias),
    .setup = setup,
    .forward = mapping_forward,
    .backward = mapping_backward,
};
