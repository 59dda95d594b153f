/* Multiplies the last axis by a learned matrix: a convolution with one pixel for each row. */
#include "layers/convolution/convolving.h"
#include "layers/convolution/window_keys.h"

typedef struct {
    ConvolutionShape shape;
    int output;
    bool bias;
} Linear;

static const Option options[] = {
    INT_OPTION(Linear, output, .fallback_help = "as many as come in", .min = 1, .max = MAX_CHANNELS,
               .help = "the size of the last axis, or 'classes'"),
    FLAG_OPTION(Linear, bias, .fallback = 1, .help = "whether a learned bias is added"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Linear *self = layer->state;
    layer_arrange_input(layer, setup, 0, false);
    Shape input = layer->inputs[0]->shape;
    if (!layer_check_rank(layer, setup, 2, MAX_RANK, "an axis of features"))
        return false;
    int inputs = shape_channels(input);
    int outputs = self->output ? self->output : inputs;
    Slide single = slide_over(1, 1, 1, 1, 0);
    self->shape = (ConvolutionShape){(int)shape_rows(input), inputs, outputs, 1, {single, single}};
    layer->shape = input;
    layer->shape.sizes[input.rank - 1] = outputs;
    layer->has_bias = self->bias;
    layer->streams = true;
    return convolving_setup(
        layer, setup,
        (Parameter){.shape = {2, {outputs, inputs}, false}, .outputs = outputs, .inputs = inputs, .taps = 1});
}

const LayerType linear_layer = {
    .name = "linear",
    .summary = "multiplies the last axis by a learned matrix, as PyTorch's nn.Linear",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(Linear),
    .backward_needs_inputs = true,
    .setup = setup,
    .prepare = convolving_prepare,
    .forward = convolving_forward,
    .backward = convolving_backward,
};
