/* Makes up for the frames that a [splice] uses up. */
#include "layers/layer.h"

typedef struct {
    int left_context, right_context;
} PadContext;

static const Option options[] = {
    INT_OPTION(PadContext, left_context, .help = "copies of the first frame to add"),
    INT_OPTION(PadContext, right_context, .help = "copies of the last frame to add"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const PadContext *self = layer->state;
    return layer_check_rank(layer, setup, 3, MAX_RANK, "frames x features") &&
           layer_expand(layer, setup, "[pad] axes=-2 before=%d after=%d mode=edge", self->left_context,
                        self->right_context);
}

const LayerType pad_context_layer = {
    .name = "pad_context",
    .summary = "repeats the first and the last frame of a sequence",
    .options = options,
    .state_size = sizeof(PadContext),
    .setup = setup,
};
