/* A tensor that the net's user fills in. The first one is described by [net]. */
#include "layers/sources/input.h"

#include "layers/layer.h"

static const Option options[] = {
    NUMBERS_OPTION(Input, shape, .min = 1, .help = "one sample's sizes, such as 50,40"),
    INT_OPTION(Input, width, .fallback_help = "none", .min = 1, .max = MAX_SIDE,
               .help = "with the next two, an image, in place of shape"),
    INT_OPTION(Input, height, .fallback_help = "none", .min = 1, .max = MAX_SIDE,
               .help = "the image's height"),
    INT_OPTION(Input, channels, .fallback_help = "none", .min = 1, .max = MAX_CHANNELS,
               .help = "the image's channels"),
    INT_OPTION(Input, indices, .fallback_help = "none", .min = 1, .max = MAX_CHANNELS,
               .help = "says that the values are whole numbers below this, which have no gradient"),
    INT_OPTION(Input, batch, .fallback_help = "the net's", .min = 1,
               .help = "a fixed size for axis 0, such as 1 for a mask that all samples share"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const Input *self = layer->state;
    int batch = self->batch ? self->batch : setup->batch;
    layer->no_gradient = self->indices > 0;
    if (self->shape.count > 0 && (self->width || self->height || self->channels || self->inputs))
        return FAIL_AT(setup->error, layer_place(layer, "shape"),
                       "shape= takes the place of width, height, channels and inputs; remove it or them");
    if (self->shape.count > 0)
        return layer_read_shape(layer, setup, "shape", &self->shape, batch, &layer->shape);
    bool is_image = self->width && self->height && self->channels;
    if (!is_image && !self->inputs)
        return FAIL_AT(setup->error, layer->section->place, "[%s] needs width, height and channels, or shape",
                       layer->section->type);
    if (is_image && self->inputs && (double)self->width * self->height * self->channels != self->inputs)
        return FAIL_AT(setup->error, layer_place(layer, "inputs"),
                       "inputs=%d is not width x height x channels; remove it", self->inputs);
    layer->shape = is_image ? image_shape(batch, self->channels, self->height, self->width)
                            : (Shape){2, {batch, self->inputs}, false};
    return true;
}

const LayerType input_layer = {
    .name = "input",
    .summary = "a further input of the net",
    .options = options,
    .state_size = sizeof(Input),
    .ignores_previous = true,
    .setup = setup,
};
