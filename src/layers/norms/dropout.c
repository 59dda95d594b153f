/* Zeroes a random share of its input while training, and scales up the rest to keep the mean. */
#include "layers/layer.h"

typedef struct {
    float probability;
    bool entirety;
} Dropout;

static const Option options[] = {
    FLOAT_OPTION(Dropout, probability, .fallback = 0.5, .max = 1, .help = "share of the values to drop"),
    FLAG_OPTION(Dropout, entirety, .help = "one draw drops or keeps the whole tensor, batch and all"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Dropout *self = layer->state;
    layer->is_identity = !setup->training || self->probability == 0;
    return true;
}

static void drop(const Layer *layer, const Call *call, const float *from, float *to) {
    const Dropout *self = layer->state;
    call->backend->drop(call->device, &(Drop){shape_count(layer->shape), self->probability, call->random_key,
                                              from, to, self->entirety});
}

static void forward(const Layer *layer, const Call *call) {
    drop(layer, call, call->inputs[0].data, call->output.data);
}

static void backward(const Layer *layer, const Call *call) {
    drop(layer, call, call->output_gradient.data, call->input_gradients[0].data);
}

const LayerType dropout_layer = {
    .name = "dropout",
    .summary = "zeroes a random share of the values while training",
    .options = options,
    .state_size = sizeof(Dropout),
    .is_random = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
