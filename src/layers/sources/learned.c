/* [parameter]: a learned tensor, such as position embeddings. Its batch is 1, for broadcasting. */
#include "layers/copying.h"
#include "layers/list.h"

#include <float.h>

typedef enum { INIT_NORMAL, INIT_UNIFORM } Init;

typedef struct {
    Numbers shape;
    Init init;
    float mean, spread;
    bool decays;
} Learned;

static const char *const init_names[] = {"normal", "uniform", nullptr};

static const Option options[] = {
    NUMBERS_OPTION(Learned, shape, .min = 1, .fallback_help = "the previous layer's",
                   .help = "its sizes, after a batch of 1"),
    CHOICE_OPTION(Learned, init, .choices = init_names, .help = "how the first values are drawn"),
    FLOAT_OPTION(Learned, mean, .min = -FLT_MAX, .help = "of the first values"),
    FLOAT_OPTION(Learned, spread, .fallback = 0.02,
                 .help = "their deviation if normal, or their bound if uniform; 0 makes them all equal"),
    FLAG_OPTION(Learned, decays, .help = "whether weight decay applies to it"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Learned *self = layer->state;
    Shape previous = layer_previous(layer, setup)->shape;
    layer->shape = shape_derived((Shape){}, previous.rank, previous.sizes);
    layer->shape.sizes[0] = 1;
    if (self->shape.count > 0 && !layer_read_shape(layer, setup, "shape", &self->shape, 1, &layer->shape))
        return false;
    layer_add_parameter(layer, setup, "weight",
                        (Parameter){
                            .role = self->decays ? PARAMETER_WEIGHT : PARAMETER_BIAS,
                            .shape = layer->shape,
                            .start = self->mean,
                            .bound = self->init == INIT_UNIFORM ? self->spread : 0,
                            .deviation = self->init == INIT_NORMAL ? self->spread : 0,
                        });
    layer->streams = true;
    return true;
}

static void forward(const Layer *layer, const Call *call) {
    int channels = shape_channels(layer->shape);
    copy_channels(call, plain_source(call->parameters[0].values, channels), 0, call->output, 0,
                  shape_rows(layer->shape), channels);
}

static void backward(const Layer *layer, const Call *call) {
    Sink gradient = plain_sink(call->parameters[0].gradient, shape_channels(layer->shape));
    gradient.addend = call->accumulate ? gradient.data : nullptr;
    copy_channels(call, call->output_gradient, 0, gradient, 0, shape_rows(layer->shape), gradient.channels);
}

const LayerType parameter_layer = {
    .name = "parameter",
    .summary = "a learned tensor, such as position embeddings or a class token",
    .options = options,
    .state_size = sizeof(Learned),
    .ignores_previous = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
