/* Turns each index into a list in which only that position is on: a comparison with 0, 1, 2, ... */
#include "layers/math/mapping.h"

typedef struct {
    int depth, axis;
    float on_value, off_value;
    int new_axis; /* counted from 0 */
} OneHot;

static const Option options[] = {
    INT_OPTION(OneHot, depth, .required = true, .min = 1, .max = MAX_CHANNELS,
               .help = "the size of the new axis; an index outside it turns nothing on"),
    INT_OPTION(OneHot, axis, .fallback = -1, .min = -MAX_RANK, .help = "the new axis's place in the result"),
    FLOAT_OPTION(OneHot, on_value, .fallback = 1, .min = -FLT_MAX, .help = "the value at the index"),
    FLOAT_OPTION(OneHot, off_value, .min = -FLT_MAX, .help = "the value everywhere else"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    OneHot *self = layer->state;
    layer->table_bytes = (size_t)self->depth * sizeof(float);
    return layer_read_axis(layer, setup, "axis", self->axis, layer->shape.rank + 1, &self->new_axis) &&
           layer_take_sizes(layer, setup, view_insert(view_of(layer->shape), self->new_axis, self->depth));
}

static void forward(const Layer *layer, const Call *call) {
    const OneHot *self = layer->state;
    View output = view_of(layer->shape), positions = output;
    for (int axis = 0; axis < output.rank; axis++)
        positions.strides[axis] = axis == self->new_axis;
    MapOperand indices = {call->inputs[0].data,
                          view_insert(view_of(layer->inputs[0]->shape), self->new_axis, self->depth)};
    float *result = call->output.data;
    run_map(call, &(Map){MAP_EQUAL, {indices, {call->table, positions}}, result, output});
    if (self->on_value != 1 || self->off_value != 0)
        run_map(call, &(Map){MAP_REPLACE,
                             {constant_operand(self->off_value), {result, output}},
                             result,
                             output,
                             .p = 1,
                             .q = self->on_value});
}

const LayerType one_hot_layer = {
    .name = "one_hot",
    .summary = "turns each index into a list in which only that position is on",
    .options = options,
    .state_size = sizeof(OneHot),
    .no_gradient = true,
    .setup = setup,
    .fill_table = fill_with_indices,
    .forward = forward,
};
