/* Local response norm: damps each value by the energy in the channels around it. */
#include "layers/layer.h"

typedef struct {
    Response job;
    int size, radius;
    float alpha, beta, kappa;
} Lrn;

static const Option options[] = {
    INT_OPTION(Lrn, size, .fallback = 5, .min = 1, .max = MAX_CHANNELS,
               .help = "channels in each sum of squares; an odd one goes last"),
    INT_OPTION(Lrn, radius, .fallback = -1, .fallback_help = "none", .max = MAX_CHANNELS,
               .help = "channels on each side, in place of size"),
    FLOAT_OPTION(Lrn, alpha, .fallback = -1, .fallback_help = "0.0001, or 1 with radius",
                 .help = "multiplies the sum, and is not divided by the size"),
    FLOAT_OPTION(Lrn, beta, .fallback = -1, .fallback_help = "0.75, or 0.5 with radius",
                 .help = "the power of the divisor"),
    FLOAT_OPTION(Lrn, kappa, .fallback = 1, .min = 1e-30, .help = "added before the power is taken"),
    END_OPTIONS,
};

static float given_or(float given, float usual) {
    return given >= 0 ? given : usual;
}

static bool setup(Layer *layer, const Setup *setup) {
    Lrn *self = layer->state;
    bool by_radius = self->radius >= 0;
    if (by_radius && section_find(layer->section, "size"))
        return FAIL_AT(setup->error, layer_place(layer, "radius"),
                       "radius= and size= both give the window; remove one");
    int size = by_radius ? 2 * self->radius + 1 : self->size, channels = shape_channels(layer->shape);
    self->job = (Response){
        .rows = shape_rows(layer->shape),
        .channels = channels,
        .before = MIN((size - 1) / 2, channels - 1),
        .after = MIN(size / 2, channels - 1),
        .alpha = given_or(self->alpha, by_radius ? 1 : 1e-4F),
        .beta = given_or(self->beta, by_radius ? 0.5F : 0.75F),
        .kappa = self->kappa,
    };
    layer->workspace_bytes = setup->device->backend->response_bytes(setup->device, &self->job);
    layer->flops = (double)shape_count(layer->shape) * (self->job.before + self->job.after + 4);
    return true;
}

static void run(const Layer *layer, const Call *call, float *result) {
    Response job = ((const Lrn *)layer->state)->job;
    job.input = call->inputs[0].data;
    job.output_gradient = call->output_gradient.data;
    job.result = result;
    job.workspace = call->workspace;
    call->backend->response(call->device, &job);
}

static void forward(const Layer *layer, const Call *call) {
    run(layer, call, call->output.data);
}

static void backward(const Layer *layer, const Call *call) {
    run(layer, call, call->input_gradients[0].data);
}

const LayerType lrn_layer = {
    .name = "lrn",
    .alias = "normalization",
    .summary = "divides each value by (kappa + alpha * the sum of squares in nearby channels) ^ beta",
    .options = options,
    .state_size = sizeof(Lrn),
    .takes_image = true,
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
