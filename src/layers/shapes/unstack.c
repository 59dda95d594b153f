/* Takes one position of an axis, such as a transformer's class token. */
#include "layers/shapes/moving.h"

typedef struct {
    Move move;
    int axis, index;
} Unstack;

static const Option options[] = {
    INT_OPTION(Unstack, axis, .fallback = 1, .min = -MAX_RANK, .help = "the axis to remove"),
    INT_OPTION(Unstack, index, .min = -INT32_MAX,
               .help = "the position to keep; a negative one counts from the end"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Unstack *self = layer->state;
    View input = view_of(layer->shape);
    int axis = 0;
    if (!layer_read_axis(layer, setup, "axis", self->axis, input.rank, &axis))
        return false;
    int size = layer->shape.sizes[axis];
    if (self->index < -size || self->index >= size)
        return FAIL_AT(setup->error, layer_place(layer, "index"), "index=%d is outside axis %d; use %d to %d",
                       self->index, axis, -size, size - 1);
    if (!layer_take_sizes(layer, setup, view_select(input, axis, 0)))
        return false;
    self->move = (Move){input, view_insert(view_of(layer->shape), axis, 1)};
    self->move.taken[axis] = (Cut){self->index < 0 ? self->index + size : self->index, 1, 1};
    return moving_setup(layer);
}

const LayerType unstack_layer = {
    .name = "unstack",
    .summary = "takes one position of an axis, and removes the axis",
    .options = options,
    .state_size = sizeof(Unstack),
    .setup = setup,
    MOVES_WITH(moving_run),
};
