/* Repeats each pixel: the adjoint of summing blocks of them. */
#include "layers/resampling.h"

#include <float.h>
#include <stdlib.h>

typedef struct {
    Resampling resampling;
    int stride;
    float scale;
} Upsample;

static const Option options[] = {
    INT_OPTION(Upsample, stride, .fallback = 2, .min = -MAX_KERNEL, .max = MAX_KERNEL,
               .help = "how many times larger each side becomes; a negative one sums blocks instead"),
    FLOAT_OPTION(Upsample, scale, .fallback = 1, .min = -FLT_MAX, .help = "multiplies the result"),
    END_OPTIONS,
};

static Slide blocks_of(int size, int stride) {
    return slide_over(stride > 0 ? size * stride : size, abs(stride), abs(stride), 1, 0);
}

static bool setup(Layer *layer, const Setup *setup) {
    Upsample *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    if (self->stride == 0 || -self->stride > shape_height(input) || -self->stride > shape_width(input))
        return FAIL_AT(setup->error, layer_place(layer, "stride"),
                       "stride=%d leaves nothing of this layer's %s input", self->stride,
                       shape_text(input).text);
    self->resampling = (Resampling){
        .pooling = {.window = {blocks_of(shape_height(input), self->stride),
                               blocks_of(shape_width(input), self->stride)},
                    .scale = self->scale},
        .enlarges = self->stride > 0,
    };
    resampling_setup(layer);
    return true;
}

const LayerType upsample_layer = {
    .name = "upsample",
    .summary = "enlarges an image by repeating each pixel",
    .options = options,
    .state_size = sizeof(Upsample),
    .takes_image = true,
    .setup = setup,
    .forward = resampling_forward,
    .backward = resampling_backward,
};
