/* Deals the channels of each group out among all groups, as ShuffleNet does. */
#include "layers/shapes/moving.h"

typedef struct {
    Move move;
    int groups;
} ChannelShuffle;

static const Option options[] = {
    INT_OPTION(ChannelShuffle, groups, .fallback = 2, .min = 1, .max = MAX_CHANNELS,
               .help = "how many equal blocks of channels to interleave"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    ChannelShuffle *self = layer->state;
    if (!layer_check_rank(layer, setup, 2, MAX_RANK, "channels on axis 1"))
        return false;
    int channels = layer->shape.sizes[1];
    if (channels % self->groups != 0)
        return FAIL_AT(setup->error, layer_place(layer, "groups"),
                       "groups=%d does not divide the %d channels of %s", self->groups, channels,
                       layer_text(layer->inputs[0]).text);
    View view = view_of(layer->shape);
    self->move = (Move){view_move(view_split(view, 1, channels / self->groups), 1, 2),
                        view_split(view, 1, self->groups)};
    return moving_setup(layer);
}

const LayerType channel_shuffle_layer = {
    .name = "channel_shuffle",
    .summary = "interleaves groups of channels",
    .options = options,
    .state_size = sizeof(ChannelShuffle),
    .setup = setup,
    MOVES_WITH(moving_run),
};
