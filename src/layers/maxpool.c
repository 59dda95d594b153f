/* Keeps the largest value of each window. */
#include "layers/resampling.h"

typedef struct {
    Resampling resampling;
    int size, stride, stride_x, stride_y, padding;
} MaxPool;

static const Option options[] = {
    INT_OPTION(MaxPool, size, .fallback_help = "stride", .min = 1, .max = MAX_KERNEL,
               .help = "the window's height and width"),
    INT_OPTION(MaxPool, stride, .fallback = 1, .min = 1, .max = MAX_KERNEL,
               .help = "distance between windows"),
    INT_OPTION(MaxPool, stride_x, .fallback_help = "stride", .min = 1, .max = MAX_KERNEL,
               .help = "the stride across"),
    INT_OPTION(MaxPool, stride_y, .fallback_help = "stride", .min = 1, .max = MAX_KERNEL,
               .help = "the stride down"),
    INT_OPTION(MaxPool, padding, .fallback = -1, .fallback_help = "size - 1", .max = 2 * MAX_KERNEL,
               .help = "ignored cells on both sides together; an odd one goes last"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    MaxPool *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    int size = self->size ? self->size : self->stride;
    int padding = self->padding >= 0 ? self->padding : size - 1;
    if (padding > 2 * (size - 1))
        return FAIL_AT(setup->error, layer_place(layer, "padding"),
                       "padding=%d leaves windows with nothing in them; size=%d allows %d", padding, size,
                       2 * (size - 1));
    Window window = {
        slide_over(shape_height(input), size, self->stride_y ? self->stride_y : self->stride, 1, padding),
        slide_over(shape_width(input), size, self->stride_x ? self->stride_x : self->stride, 1, padding),
    };
    if (window.y.outputs == 0 || window.x.outputs == 0)
        return FAIL_AT(
            setup->error, layer_place(layer, "size"),
            "size=%d does not fit this layer's %s input; use more padding, or a larger width and height",
            size, shape_text(input).text);
    self->resampling.pooling = (Pooling){.window = window, .maximum = true};
    resampling_setup(layer);
    layer->max_pool = &self->resampling.pooling.window;
    layer->saved_bytes = setup->training ? (size_t)shape_count(layer->shape) * sizeof(Choice) : 0;
    return true;
}

const LayerType maxpool_layer = {
    .name = "maxpool",
    .alias = "max",
    .summary = "keeps the largest value of each window",
    .options = options,
    .state_size = sizeof(MaxPool),
    .takes_image = true,
    .setup = setup,
    .forward = resampling_forward,
    .backward = resampling_backward,
};
