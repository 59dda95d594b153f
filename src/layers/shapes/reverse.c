/* Turns axes back to front. */
#include "layers/shapes/moving.h"

typedef struct {
    Move move;
    Numbers axes;
} Reverse;

static const Option options[] = {
    NUMBERS_OPTION(Reverse, axes, .required = true, .min = -MAX_RANK, .help = "the axes to reverse"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Reverse *self = layer->state;
    View view = view_of(layer->shape);
    int axes[MAX_RANK];
    if (!layer_read_axes(layer, setup, "axes", &self->axes, view.rank, axes))
        return false;
    for (const int *axis = axes; axis < axes + self->axes.count; axis++)
        view = view_narrow(view, *axis, view.sizes[*axis] - 1, view.sizes[*axis], -1);
    return moving_show(layer, setup, view);
}

const LayerType reverse_layer = {
    .name = "reverse",
    .summary = "turns axes back to front",
    .options = options,
    .state_size = sizeof(Reverse),
    .setup = setup,
    MOVES_WITH(moving_run),
};
