/* Puts the axes in another order. */
#include "layers/shapes/moving.h"

typedef struct {
    Move move;
    Numbers order, swap;
} Transpose;

static const Option options[] = {
    NUMBERS_OPTION(Transpose, order, .min = -MAX_RANK,
                   .help = "all the input's axes in their new order, such as 0,2,3,1"),
    NUMBERS_OPTION(Transpose, swap, .min = -MAX_RANK, .help = "two axes to exchange, in place of order"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Transpose *self = layer->state;
    int rank = layer->shape.rank, order[MAX_RANK] = {0, 1, 2, 3, 4, 5}, pair[MAX_RANK] = {};
    const char *key = self->order.count > 0 ? "order" : "swap";
    if (self->order.count > 0 ? self->order.count != rank || self->swap.count > 0 : self->swap.count != 2)
        return FAIL_AT(
            setup->error, layer_place(layer, key),
            "[transpose] needs either order= with all %d axes, the batch included, or swap= with two", rank);
    if (!layer_read_axes(layer, setup, "swap", &self->swap, rank, pair))
        return false;
    order[pair[0]] = pair[1];
    order[pair[1]] = pair[0];
    return layer_read_axes(layer, setup, "order", &self->order, rank, order) &&
           moving_show(layer, setup, view_permute(view_of(layer->shape), order));
}

const LayerType transpose_layer = {
    .name = "transpose",
    .alias = "permute",
    .summary = "puts the axes in another order",
    .options = options,
    .state_size = sizeof(Transpose),
    .setup = setup,
    MOVES_WITH(moving_run),
};
