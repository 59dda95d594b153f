/* Slides learned filters over an image. */
#include "layers/convolving.h"

typedef enum { INIT_RANDOM, INIT_WHITEN } Init;

typedef struct {
    ConvolutionShape shape;
    int filters, size, stride, stride_x, stride_y, padding, dilation, groups;
    bool pad;
    Init init;
} Convolutional;

static const char *const init_names[] = {"random", "whiten", NULL};

static const Option options[] = {
    INT_OPTION(Convolutional, filters, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "output channels, or 'classes'"),
    INT_OPTION(Convolutional, size, .fallback = 1, .min = 1, .max = MAX_KERNEL,
               .help = "the kernel's height and width"),
    INT_OPTION(Convolutional, stride, .fallback = 1, .min = 1, .max = MAX_KERNEL,
               .help = "distance between windows"),
    INT_OPTION(Convolutional, stride_x, .fallback_help = "stride", .min = 1, .max = MAX_KERNEL,
               .help = "the stride across"),
    INT_OPTION(Convolutional, stride_y, .fallback_help = "stride", .min = 1, .max = MAX_KERNEL,
               .help = "the stride down"),
    FLAG_OPTION(Convolutional, pad, .help = "sets padding to half the size, rounded down"),
    INT_OPTION(Convolutional, padding, .max = MAX_KERNEL,
               .help = "zeros on each side; multiplied by the dilation"),
    INT_OPTION(Convolutional, dilation, .fallback = 1, .min = 1, .max = MAX_KERNEL,
               .help = "distance between the kernel's taps; it leaves the output's size alone"),
    INT_OPTION(Convolutional, groups, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "splits the channels into this many separate convolutions"),
    CHOICE_OPTION(Convolutional, init, .choices = init_names,
                  .help = "whiten: fixed filters that decorrelate the training data's patches"),
    END_OPTIONS,
};

/* Darknet sizes the output as if there were no dilation, and then dilates the kernel and the padding. */
static Slide darknet_slide(const Convolutional *self, int inputs, int stride) {
    int padding = self->pad ? self->size / 2 : self->padding;
    Slide slide = slide_over(inputs, self->size, stride ? stride : self->stride, 1, 2 * padding);
    slide.dilation = self->size > 1 ? self->dilation : 1;
    slide.padding *= slide.dilation;
    return slide;
}

static bool setup(Layer *layer, const Setup *setup) {
    Convolutional *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    int channels = shape_channels(input);
    if (channels % self->groups != 0 || self->filters % self->groups != 0)
        return FAIL_AT(setup->error, layer_place(layer, "groups"),
                       "groups=%d must divide both the %d input channels and the %d filters", self->groups,
                       channels, self->filters);
    Window window = {darknet_slide(self, shape_height(input), self->stride_y),
                     darknet_slide(self, shape_width(input), self->stride_x)};
    if (window.y.outputs == 0 || window.x.outputs == 0)
        return FAIL_AT(setup->error, layer_place(layer, "size"),
                       "size=%d does not fit this layer's %s input; use pad=1, or a larger width and height",
                       self->size, shape_text(input).text);
    self->shape = (ConvolutionShape){shape_batch(input), channels, self->filters, self->groups, window};
    layer->shape = image_shape(shape_batch(input), self->filters, window.y.outputs, window.x.outputs);
    layer->streams = true;
    int inputs = channels / self->groups;
    return convolving_setup(layer, setup,
                            (Parameter){
                                .shape = {4, {self->filters, inputs, self->size, self->size}, false},
                                .outputs = self->filters,
                                .inputs = inputs,
                                .taps = self->size * self->size,
                                .whitens = self->init == INIT_WHITEN,
                            });
}

const LayerType convolutional_layer = {
    .name = "convolutional",
    .alias = "conv",
    .summary = "slides learned filters over an image",
    .options = options,
    .finish_options = weighted_finish_options,
    .state_size = sizeof(Convolutional),
    .takes_image = true,
    .has_bias = true,
    .backward_needs_inputs = true,
    .setup = setup,
    .prepare = convolving_prepare,
    .forward = convolving_forward,
    .backward = convolving_backward,
};
