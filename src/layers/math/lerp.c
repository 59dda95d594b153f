/* Mixes two tensors: s * input + (1 - s) * other. */
#include "layers/math/mapping.h"

typedef struct {
    Map job;
    const char *from;
    float weight;
} Lerp;

static const Option options[] = {
    TEXT_OPTION(Lerp, from, .required = true, .help = "the other tensor, and then s if it is a tensor too"),
    FLOAT_OPTION(Lerp, weight, .fallback = 0.5, .min = -FLT_MAX, .help = "s, if it is a constant"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Lerp *self = layer->state;
    if (!layer_broadcast_inputs(layer, setup, 1, 2))
        return false;
    layer_start_map(layer, MAP_LERP, layer->input_count)->inputs[2].constant = self->weight;
    layer->backward_needs_inputs = layer->input_count == 3;
    return layer->input_count == 2 || REFUSE_KEYS(layer, setup, "is in from= already", "weight");
}

const LayerType lerp_layer = {
    .name = "lerp",
    .summary = "mixes two tensors, as s * input + (1 - s) * other",
    .options = options,
    .state_size = sizeof(Lerp),
    .setup = setup,
    .forward = mapping_forward,
    .backward = mapping_backward,
};
