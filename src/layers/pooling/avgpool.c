/* Averages each channel over the whole image. */
#include "layers/convolution/window_keys.h"
#include "layers/pooling/resampling.h"

static bool setup(Layer *layer, const Setup *) {
    Resampling *self = layer->state;
    int height = shape_height(layer->inputs[0]->shape);
    int width = shape_width(layer->inputs[0]->shape);
    self->pooling = (Pooling){
        .window = {slide_over(height, height, height, 1, 0), slide_over(width, width, width, 1, 0)},
        .scale = 1 / ((float)height * (float)width),
    };
    resampling_setup(layer);
    return true;
}

const LayerType avgpool_layer = {
    .name = "avgpool",
    .alias = "avg",
    .summary = "averages each channel over the whole image",
    .options = no_options,
    .state_size = sizeof(Resampling),
    .takes_image = true,
    .setup = setup,
    .forward = resampling_forward,
    .backward = resampling_backward,
};
