/* Cuts a tensor down to another's sizes, as the skip connections of a U-Net need. */
#include "layers/shapes/moving.h"

typedef struct {
    Move move;
    const char *from;
    Numbers offsets;
} CropLike;

static const Option options[] = {
    TEXT_OPTION(CropLike, from, .required = true, .help = "the layer whose sizes to take"),
    NUMBERS_OPTION(
        CropLike, offsets, .min = -INT32_MAX, .fallback_help = "the middle of each axis after the channels",
        .help =
            "where the cut starts on each axis, the batch included; a negative one leaves the axis whole"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    CropLike *self = layer->state;
    if (!layer_add_constant_input(layer, setup))
        return false;
    Shape input = layer->shape, model = layer->inputs[1]->shape;
    int64_t offsets[MAX_RANK] = {-1, -1};
    for (int axis = 2; axis < model.rank; axis++)
        offsets[axis] = MAX(input.sizes[axis] - model.sizes[axis], 0) / 2;
    if (!layer_check_rank(layer, setup, model.rank, model.rank, "as many axes as from= has") ||
        !layer_read_list(layer, setup, "offsets", &self->offsets, input.rank, offsets))
        return false;
    for (int axis = 0; axis < input.rank; axis++) {
        if (offsets[axis] >= 0 && offsets[axis] + model.sizes[axis] > input.sizes[axis])
            return FAIL_AT(
                setup->error, layer_place(layer, "offsets"),
                "axis %d has %d positions, too few to take %d from %d on; lower the offset, or make it -1",
                axis, input.sizes[axis], model.sizes[axis], (int)offsets[axis]);
        self->move.taken[axis] = (Cut){offsets[axis], model.sizes[axis], offsets[axis] >= 0};
    }
    bool shown = moving_show(layer, setup, view_of(input));
    layer->is_identity = false; /* or the other layer, left unread, would become an output of the net */
    return shown;
}

const LayerType crop_like_layer = {
    .name = "crop_like",
    .summary = "cuts its input down to another layer's sizes",
    .options = options,
    .state_size = sizeof(CropLike),
    .setup = setup,
    MOVES_WITH(moving_run),
};
