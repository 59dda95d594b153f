/* [convolutional] slides learned filters over an image, and [deconvolutional] is its adjoint. */
#include "base/numbers.h"
#include "layers/convolution/convolving.h"
#include "layers/convolution/window_keys.h"

typedef enum { INIT_RANDOM, INIT_WHITEN } Init;

typedef struct {
    ConvolutionShape shape;
    WindowKeys window;
    int filters, padding, groups;
    bool pad, bias;
    Init init;
    Numbers output_padding, output_size;
} Convolutional;

static const char *const init_names[] = {"random", "whiten", nullptr};

#define SHARED_OPTIONS                                                                          \
    INT_OPTION(Convolutional, filters, .fallback = 1, .min = 1, .max = MAX_CHANNELS,            \
               .help = "output channels, or 'classes'"),                                        \
        WINDOW_OPTIONS(Convolutional, "1"),                                                     \
        FLAG_OPTION(Convolutional, pad, .help = "sets padding to half the size, rounded down"), \
        INT_OPTION(Convolutional, groups, .fallback = 1, .min = 1, .max = MAX_CHANNELS,         \
                   .help = "splits the channels into this many separate convolutions"),         \
        FLAG_OPTION(Convolutional, bias, .fallback = 1, .help = "learns a bias")

static const Option options[] = {
    SHARED_OPTIONS,
    INT_OPTION(Convolutional, padding, .max = MAX_KERNEL,
               .help = "zeros on each side, times the dilation, which then leaves the output's size alone"),
    CHOICE_OPTION(Convolutional, init, .choices = init_names,
                  .help = "whiten: fixed filters that decorrelate the training data's patches"),
    END_OPTIONS,
};

static const Option transposed_options[] = {
    SHARED_OPTIONS,
    INT_OPTION(Convolutional, padding, .max = MAX_KERNEL,
               .help = "pixels cut from each side of the output, times the dilation"),
    NUMBERS_OPTION(Convolutional, output_padding, .max = MAX_KERNEL, .fallback_help = "0",
                   .help = "pixels added below and on the right: one number, or two"),
    NUMBERS_OPTION(Convolutional, output_size, .min = 1, .max = MAX_SIDE,
                   .help = "the output's height and width; what is cut or added at the ends follows"),
    END_OPTIONS,
};

static int darknet_padding(const Convolutional *self, Slide slide) {
    return self->pad ? slide.taps / 2 : self->padding;
}

static Slide forward_slide(const Convolutional *self, Direction direction, int inputs) {
    Slide slide = keys_slide(&self->window, direction, 1, inputs);
    if (keys_give_padding(&self->window))
        return slide_padded(slide, keys_padding(&self->window, direction, same_padding(slide)));
    /* Darknet sizes the output as if there were no dilation, and then dilates the kernel and the padding. */
    int padding = darknet_padding(self, slide);
    slide.outputs = slide_over(inputs, slide.taps, slide.stride, 1, 2 * padding).outputs;
    slide.padding = padding * slide.dilation;
    return slide;
}

/* The slide of the convolution that goes the other way, so its outputs are this layer's inputs. */
static Slide transposed_slide(const Convolutional *self, Direction direction, int inputs, int added,
                              int given) {
    Slide slide = keys_slide(&self->window, direction, 1, 0);
    int reach = (inputs - 1) * slide.stride + slide_span(slide) + added;
    int wanted = given ? given : keys_pad_same(&self->window) ? inputs * slide.stride : 0;
    int darknet = darknet_padding(self, slide) * slide.dilation;
    Padding cut = keys_give_padding(&self->window)
                      ? keys_padding(&self->window, direction, MAX(reach - wanted, 0))
                      : (Padding){darknet, darknet};
    slide.inputs = wanted ? wanted : MAX(reach - cut.before - cut.after, 0);
    slide.outputs = inputs;
    slide.padding = cut.before;
    return slide;
}

/* The layer's shape is known, and so is the window of its ConvolutionShape. */
static bool add_weights(Layer *layer, const Setup *setup, Window window, bool transposed) {
    Convolutional *self = layer->state;
    int channels = shape_channels(layer->inputs[0]->shape);
    if (channels % self->groups != 0 || self->filters % self->groups != 0)
        return FAIL_AT(setup->error, layer_place(layer, "groups"),
                       "groups=%d must divide both the %d input channels and the %d filters", self->groups,
                       channels, self->filters);
    self->shape = (ConvolutionShape){shape_batch(layer->shape),
                                     transposed ? self->filters : channels,
                                     transposed ? channels : self->filters,
                                     self->groups,
                                     window,
                                     .transposed = transposed};
    layer->streams = true;
    layer->has_bias = self->bias;
    int outputs = self->shape.outputs, inputs = self->shape.inputs / self->groups;
    return convolving_setup(layer, setup,
                            (Parameter){
                                .shape = {4, {outputs, inputs, window.y.taps, window.x.taps}, false},
                                .outputs = outputs,
                                .inputs = inputs,
                                .taps = window.y.taps * window.x.taps,
                                .whitens = self->init == INIT_WHITEN,
                            });
}

static bool setup(Layer *layer, const Setup *setup) {
    const Convolutional *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    if (!keys_check(layer, setup, &self->window))
        return false;
    Window window = {forward_slide(self, DOWN, shape_height(input)),
                     forward_slide(self, ACROSS, shape_width(input))};
    if (!window_check_fit(layer, setup, window, "pad=1"))
        return false;
    if (self->init == INIT_WHITEN && window.y.taps != window.x.taps)
        return FAIL_AT(setup->error, layer_place(layer, "init"),
                       "init=whiten takes a square kernel; use size=");
    layer->shape = image_shape(shape_batch(input), self->filters, window.y.outputs, window.x.outputs);
    return add_weights(layer, setup, window, false);
}

static bool set_up_transposed(Layer *layer, const Setup *setup) {
    const Convolutional *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    int64_t added[2] = {}, sizes[2] = {};
    if (!keys_check(layer, setup, &self->window) ||
        !layer_read_list(layer, setup, "output_padding", &self->output_padding, 2, added) ||
        !layer_read_list(layer, setup, "output_size", &self->output_size, 2, sizes))
        return false;
    Window window = {
        transposed_slide(self, DOWN, shape_height(input), (int)added[DOWN], (int)sizes[DOWN]),
        transposed_slide(self, ACROSS, shape_width(input), (int)added[ACROSS], (int)sizes[ACROSS])};
    if (window.y.inputs == 0 || window.x.inputs == 0)
        return FAIL_AT(setup->error, layer->section->place,
                       "the padding cuts away all that [deconvolutional] makes of its %s input; use less",
                       shape_text(input).text);
    layer->shape = image_shape(shape_batch(input), self->filters, window.y.inputs, window.x.inputs);
    return add_weights(layer, setup, window, true);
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

const LayerType deconvolutional_layer = {
    .name = "deconvolutional",
    .alias = "deconv",
    .summary = "transposed convolution: each pixel adds learned filters, times its values, to a larger image",
    .options = transposed_options,
    .finish_options = weighted_finish_options,
    .state_size = sizeof(Convolutional),
    .takes_image = true,
    .has_bias = true,
    .backward_needs_inputs = true,
    .setup = set_up_transposed,
    .prepare = convolving_prepare,
    .forward = convolving_forward,
    .backward = convolving_backward,
};
