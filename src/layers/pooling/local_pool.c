/* [maxpool] and [local_avgpool]: the largest value of each window, or the mean. */
#include "base/numbers.h"
#include "layers/convolution/window_keys.h"
#include "layers/pooling/resampling.h"

typedef struct {
    Resampling resampling;
    WindowKeys window;
    int padding;
    bool ceil_mode, count_padding;
} LocalPool;

#define SHARED_OPTIONS                                                                                     \
    WINDOW_OPTIONS(LocalPool, "stride"),                                                                   \
        INT_OPTION(LocalPool, padding, .fallback = -1, .fallback_help = "size - 1", .max = 2 * MAX_KERNEL, \
                   .help = "ignored cells on both sides together; an odd one goes last"),                  \
        FLAG_OPTION(LocalPool, ceil_mode,                                                                  \
                    .help = "adds a window for inputs that would be left over at the end")

static const Option maxpool_options[] = {SHARED_OPTIONS, END_OPTIONS};

static const Option avgpool_options[] = {
    SHARED_OPTIONS,
    FLAG_OPTION(LocalPool, count_padding, .help = "counts the padding as zeros"),
    END_OPTIONS,
};

static Slide slide_of(const LocalPool *self, Direction direction, int inputs) {
    Slide slide = keys_slide(&self->window, direction, self->window.stride, inputs);
    int total = self->padding >= 0 ? self->padding : slide_span(slide) - 1;
    Padding padding = keys_give_padding(&self->window)
                          ? keys_padding(&self->window, direction, same_padding(slide))
                          : (Padding){total / 2, total - total / 2};
    if (!self->ceil_mode)
        return slide_padded(slide, padding);
    /* As in PyTorch and ONNX, the added window must start inside the input. */
    padding.after += slide.stride - 1;
    slide = slide_padded(slide, padding);
    slide.outputs -= (slide.outputs - 1) * slide.stride - padding.before >= inputs;
    return slide;
}

static bool has_empty_window(Slide slide) {
    for (int output = 0; output < slide.outputs; output++) {
        int start = output * slide.stride - slide.padding;
        int64_t tap = divide_up(MAX(-start, 0), slide.dilation);
        if (tap >= slide.taps || start + tap * slide.dilation >= slide.inputs)
            return true;
    }
    return false;
}

static bool set_up(Layer *layer, const Setup *setup, Pooling pooling) {
    LocalPool *self = layer->state;
    Shape input = layer->inputs[0]->shape;
    if (!keys_check(layer, setup, &self->window))
        return false;
    pooling.window =
        (Window){slide_of(self, DOWN, shape_height(input)), slide_of(self, ACROSS, shape_width(input))};
    if (!window_check_fit(layer, setup, pooling.window, "more padding"))
        return false;
    if (has_empty_window(pooling.window.y) || has_empty_window(pooling.window.x))
        return FAIL_AT(setup->error, layer_place(layer, self->window.pads.count ? "pads" : "padding"),
                       "the padding leaves windows with nothing in them; use less, or a larger size");
    self->resampling.pooling = pooling;
    resampling_setup(layer);
    return true;
}

static bool set_up_maxpool(Layer *layer, const Setup *setup) {
    const LocalPool *self = layer->state;
    if (!set_up(layer, setup, (Pooling){.maximum = true}))
        return false;
    layer->max_pool = &self->resampling.pooling.window;
    layer->saved_bytes = setup->training ? (size_t)shape_count(layer->shape) * sizeof(Choice) : 0;
    return true;
}

static bool set_up_avgpool(Layer *layer, const Setup *setup) {
    LocalPool *self = layer->state;
    if (self->count_padding && self->ceil_mode)
        return FAIL_AT(setup->error, layer_place(layer, "count_padding"),
                       "count_padding=1 does not go with ceil_mode=1; put a [pad] in front instead");
    if (!set_up(layer, setup, (Pooling){.scale = 1, .averages = !self->count_padding}))
        return false;
    Pooling *pooling = &self->resampling.pooling;
    if (self->count_padding)
        pooling->scale /= (float)(pooling->window.y.taps * pooling->window.x.taps);
    return true;
}

const LayerType maxpool_layer = {
    .name = "maxpool",
    .alias = "max",
    .summary = "keeps the largest value of each window",
    .options = maxpool_options,
    .state_size = sizeof(LocalPool),
    .takes_image = true,
    .setup = set_up_maxpool,
    .forward = resampling_forward,
    .backward = resampling_backward,
};

const LayerType local_avgpool_layer = {
    .name = "local_avgpool",
    .alias = "local_avg",
    .summary = "averages each window",
    .options = avgpool_options,
    .state_size = sizeof(LocalPool),
    .takes_image = true,
    .setup = set_up_avgpool,
    .forward = resampling_forward,
    .backward = resampling_backward,
};
