/* Replaces the values that a mask picks. */
#include "layers/math/mapping.h"

#include <float.h>

typedef struct {
    Map job;
    const char *from;
    float equals, value;
} MaskedFill;

static const Option options[] = {
    TEXT_OPTION(MaskedFill, from, .required = true, .help = "the mask, which broadcasts"),
    FLOAT_OPTION(MaskedFill, equals, .fallback = 1, .min = -FLT_MAX,
                 .help = "fills where the mask has this value"),
    FLOAT_OPTION(MaskedFill, value, .min = -FLT_MAX, .help = "what to fill in"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const MaskedFill *self = layer->state;
    if (!layer_broadcast_inputs(layer, setup, 1, 1))
        return false;
    Map *job = layer_start_map(layer, MAP_REPLACE, 2);
    job->p = self->equals;
    job->q = self->value;
    layer->constant_inputs[1] = true;
    return true;
}

const LayerType masked_fill_layer = {
    .name = "masked_fill",
    .summary = "replaces the values where a mask has a given value",
    .options = options,
    .state_size = sizeof(MaskedFill),
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = mapping_forward,
    .backward = mapping_backward,
};
