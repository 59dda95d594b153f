/* Multiplies each whole sample by a learned matrix: a convolution over a single pixel. */
#include "layers/convolution/convolving.h"
#include "layers/convolution/window_keys.h"

typedef struct {
    ConvolutionShape shape;
    int output;
} Connected;

static const Option options[] = {
    INT_OPTION(Connected, output, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "output values, or 'classes'"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Connected *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    int inputs = (int)shape_sample_count(input);
    int pixels = shape_height(input) * shape_width(input);
    Slide single = slide_over(1, 1, 1, 1, 0);
    self->shape = (ConvolutionShape){shape_batch(input), inputs, self->output, 1, {single, single}};
    layer->shape = (Shape){2, {shape_batch(input), self->output}, false};
    /* The per-channel work of several rows does not line up with one long row. */
    layer->streams = inputs == shape_channels(input);
    /* Pixels count as taps, so that files hold the weights for PyTorch's flattening. */
    return convolving_setup(layer, setup,
                            (Parameter){
                                .shape = {2, {self->output, inputs}, false},
                                .outputs = self->output,
                                .inputs = inputs / pixels,
                                .taps = pixels,
                            });
}

const LayerType connected_layer = {
    .name = "connected",
    .alias = "conn",
    .summary = "multiplies the whole sample by a learned matrix",
    .options = options,
    .finish_options = weighted_finish_options,
    .state_size = sizeof(Connected),
    .has_bias = true,
    .backward_needs_inputs = true,
    .setup = setup,
    .prepare = convolving_prepare,
    .forward = convolving_forward,
    .backward = convolving_backward,
};
