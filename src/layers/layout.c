/* Converts a tensor of rank 4 to the other layout. No cfg names it: layer_arrange_input adds it. */
#include "layers/list.h"

static bool setup(Layer *layer, const Setup *setup) {
    (void)setup;
    Shape input = layer->inputs[0]->shape;
    layer->shape = input;
    layer->shape.channels_last = !input.channels_last;
    layer->is_identity = shape_same_order(input, layer->shape);
    return true;
}

/* `shape` is that of `to`. */
static void convert(const Call *call, const float *from, float *to, Shape shape) {
    int channels = shape.sizes[1];
    int64_t pixels = shape_sample_count(shape) / channels;
    for (int64_t start = 0; start < shape_count(shape); start += pixels * channels)
        for (int channel = 0; channel < channels; channel++) {
            int64_t plane = start + channel * pixels;
            if (shape.channels_last)
                copy_channels(call, plain_source(from + plane, 1), 0, plain_sink(to + start, channels),
                              channel, pixels, 1);
            else
                copy_channels(call, plain_source(from + start, channels), channel, plain_sink(to + plane, 1),
                              0, pixels, 1);
        }
}

static void forward(const Layer *layer, const Call *call) {
    convert(call, call->inputs[0].data, call->output.data, layer->shape);
}

static void backward(const Layer *layer, const Call *call) {
    convert(call, call->output_gradient.data, call->input_gradients[0].data, layer->inputs[0]->shape);
}

const LayerType layout_layer = {.name = "layout", .setup = setup, .forward = forward, .backward = backward};
