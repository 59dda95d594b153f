/* Shifts frames in time. The last two axes are frames and features, as in Kaldi. */
#include "layers/shapes/moving.h"

#include <stdlib.h>

typedef struct {
    Move move;
    int offset;
} Delay;

static const Option options[] = {
    INT_OPTION(Delay, offset, .required = true, .min = -INT32_MAX,
               .help = "frame t gets frame t + offset, or zeros if there is none"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Delay *self = layer->state;
    if (!layer_check_rank(layer, setup, 3, MAX_RANK, "frames x features"))
        return false;
    int time = layer->shape.rank - 2, frames = layer->shape.sizes[time];
    int offset = CLAMP(self->offset, -frames, frames);
    self->move = (Move){view_of(layer->shape), view_of(layer->shape)};
    self->move.taken[time] = (Cut){MAX(offset, 0), frames - abs(offset), 1};
    self->move.placed[time] = (Cut){MAX(-offset, 0), frames - abs(offset), 1};
    return moving_setup(layer);
}

const LayerType delay_layer = {
    .name = "delay",
    .summary = "shifts a sequence of frames in time",
    .options = options,
    .state_size = sizeof(Delay),
    .setup = setup,
    MOVES_WITH(moving_run),
};
