/* Converts a tensor of rank 4 to the other layout. No cfg names it: layer_arrange_input adds it. */
#include "layers/copying.h"
#include "layers/list.h"

static bool setup(Layer *layer, const Setup *) {
    Shape input = layer->inputs[0]->shape;
    layer->shape = input;
    layer->shape.channels_last = !input.channels_last;
    layer->is_identity = shape_same_order(input, layer->shape);
    return true;
}

static void forward(const Layer *layer, const Call *call) {
    copy_view(call, call->inputs[0].data, view_of(layer->inputs[0]->shape), call->output.data,
              view_of(layer->shape));
}

static void backward(const Layer *layer, const Call *call) {
    copy_view(call, call->output_gradient.data, view_of(layer->shape), call->input_gradients[0].data,
              view_of(layer->inputs[0]->shape));
}

const LayerType layout_layer = {.name = "layout", .setup = setup, .forward = forward, .backward = backward};
