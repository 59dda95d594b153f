/* Shows what lssc=1 in [net] does to an activation. The gradient passes as if nothing had changed. */
#include "layers/copying.h"

static bool setup(Layer *layer, const Setup *) {
    layer->workspace_bytes = lssc_bytes(layer->shape);
    return true;
}

static void forward(const Layer *layer, const Call *call) {
    call->backend->compress(call->device,
                            &(Lssc){layer->shape, (float *)call->inputs[0].data, call->workspace});
    call->backend->decompress(call->device, &(Lssc){layer->shape, call->output.data, call->workspace});
}

static void backward(const Layer *layer, const Call *call) {
    copy_channels(call, call->output_gradient, 0, call->input_gradients[0], 0, shape_rows(layer->shape),
                  shape_channels(layer->shape));
}

const LayerType lssc_layer = {
    .name = "lssc",
    .summary = "compresses an image to four levels in each 4x4 block, and expands it again",
    .options = no_options,
    .takes_image = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
