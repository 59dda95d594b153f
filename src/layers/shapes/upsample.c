/* Darknet's resizing by a whole factor. */
#include "layers/layer.h"

#include <float.h>
#include <stdlib.h>

typedef struct {
    int stride;
    float scale;
} Upsample;

static const Option options[] = {
    INT_OPTION(Upsample, stride, .fallback = 2, .min = -MAX_KERNEL, .max = MAX_KERNEL,
               .help = "how many times larger each side becomes; a negative one sums blocks instead"),
    FLOAT_OPTION(Upsample, scale, .fallback = 1, .min = -FLT_MAX, .help = "multiplies the result"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Upsample *self = layer->state;
    if (self->stride > 0 || self->stride == -1)
        return layer_expand(layer, setup, "[resize] scale=%d gain=%.9g", abs(self->stride), self->scale);
    int block = -self->stride, height = shape_height(layer->shape), width = shape_width(layer->shape);
    if (block == 0 || block > height || block > width)
        return FAIL_AT(setup->error, layer_place(layer, "stride"),
                       "stride=%d leaves nothing of this layer's %s input", self->stride,
                       shape_text(layer->shape).text);
    return layer_expand(layer, setup, "[slice] axes=2,3 end=%d,%d [resize] mode=area size=%d,%d gain=%.9g",
                        height - height % block, width - width % block, height / block, width / block,
                        (double)self->scale * block * block);
}

const LayerType upsample_layer = {
    .name = "upsample",
    .summary = "enlarges an image by repeating each pixel",
    .options = options,
    .state_size = sizeof(Upsample),
    .takes_image = true,
    .setup = setup,
};
