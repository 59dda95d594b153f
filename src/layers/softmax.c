/* Turns scores into probabilities. Where no layer reads it, it is also the cross-entropy loss. */
#include "layers/layer.h"

typedef struct {
    int groups;
    float temperature;
} SoftmaxLayer;

static const Option options[] = {
    INT_OPTION(SoftmaxLayer, groups, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "equal runs of the values that each sum to 1"),
    FLOAT_OPTION(SoftmaxLayer, temperature, .fallback = 1, .min = 1e-6, .help = "divides the scores first"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const SoftmaxLayer *self = layer->state;
    int count = (int)shape_sample_count(layer->shape);
    bool flat = count == shape_channels(layer->shape);
    if (count % self->groups != 0 || (self->groups > 1 && !flat))
        return FAIL_AT(setup->error, layer_place(layer, "groups"),
                       "groups=%d needs a flat input that it divides, and this one is %s", self->groups,
                       shape_text(layer->shape).text);
    if (flat)
        layer->shape = (Shape){2, {shape_batch(layer->shape), count}, false};
    return true;
}

static Softmax softmax_of(const Layer *layer, const Call *call) {
    const SoftmaxLayer *self = layer->state;
    return (Softmax){
        .batch = shape_batch(layer->shape),
        .groups = self->groups,
        .length = (int)shape_sample_count(layer->shape) / self->groups,
        .temperature = self->temperature,
        .input = call->inputs[0].data,
        .output = call->output.data,
        .targets = call->targets,
        .losses = call->losses,
        .loss_scale = call->loss_scale,
        .output_gradient = call->output_gradient.data,
        .input_gradient = call->input_gradients[0].data,
    };
}

static void forward(const Layer *layer, const Call *call) {
    Softmax job = softmax_of(layer, call);
    call->backend->softmax(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Softmax job = softmax_of(layer, call);
    call->backend->softmax_backward(call->device, &job);
}

const LayerType softmax_layer = {
    .name = "softmax",
    .alias = "soft",
    .summary = "turns scores into probabilities; where no layer reads it, also the cross-entropy loss",
    .options = options,
    .state_size = sizeof(SoftmaxLayer),
    .is_loss = true,
    .is_plain_if_read = true,
    .backward_needs_output = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
