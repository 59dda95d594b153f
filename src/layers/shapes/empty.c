/* Does nothing: a place to put a name. */
#include "layers/layer.h"

static bool setup(Layer *layer, const Setup *) {
    layer->is_identity = true;
    return true;
}

const LayerType empty_layer = {
    .name = "empty",
    .alias = "silence",
    .summary = "passes its input on unchanged, at no cost",
    .options = no_options,
    .setup = setup,
};
