/*
 * Adds earlier layers' outputs to the previous one. As in darknet, another shape is fitted to that one: only
 * the channels they share are added, a larger image is subsampled, and a smaller one lands on evenly spaced
 * pixels.
 */
#include "base/numbers.h"
#include "layers/copying.h"
#include "layers/pooling/resampling.h"

typedef struct {
    const char *from;
} Shortcut;

static const Option options[] = {
    TEXT_OPTION(Shortcut, from, .required = true,
                .help = "the layers to add: names, indices, or negative numbers that count back from here"),
    END_OPTIONS,
};

static bool same_size(Shape one, Shape other) {
    return shape_height(one) == shape_height(other) && shape_width(one) == shape_width(other);
}

static Slide picking(int one, int other) {
    return (Slide){MAX(one, other), MIN(one, other), 1, MAX(one, other) / MIN(one, other), 1, 0};
}

static Resampling fitting(Shape input, Shape output) {
    Window window = {picking(shape_height(input), shape_height(output)),
                     picking(shape_width(input), shape_width(output))};
    return (Resampling){{shape_batch(input), shape_channels(input), window, .scale = 1},
                        .enlarges = shape_rows(input) < shape_rows(output)};
}

/* Only images can be fitted. Tensors of equal sizes just need the same layout. */
static bool arrange_inputs(Layer *layer, const Setup *setup) {
    bool equal = true;
    for (int index = 1; index < layer->input_count; index++) {
        Shape input = layer->inputs[index]->shape;
        equal &= shape_same_sizes(input, layer->shape);
        bool fits = (input.rank == 2 || input.rank == 4) && shape_batch(input) == shape_batch(layer->shape);
        if (!fits && !shape_same_sizes(input, layer->shape))
            return FAIL_AT(setup->error, layer_place(layer, "from"),
                           "cannot add %s (a batch of %d x %s) to a batch of %d x %s; [eltwise] broadcasts",
                           layer_text(layer->inputs[index]).text, shape_batch(input), shape_text(input).text,
                           shape_batch(layer->shape), shape_text(layer->shape).text);
    }
    for (int index = 0; index < layer->input_count; index++)
        if (equal)
            layer_arrange_input(layer, setup, index, layer->shape.channels_last);
        else if (!layer_take_image(layer, setup, index))
            return false;
    layer->shape = layer->inputs[0]->shape;
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    if (!layer_add_inputs(layer, setup, "from", 1, MAX_INPUTS) || !arrange_inputs(layer, setup))
        return false;
    layer->is_sum = true;
    for (int index = 1; index < layer->input_count; index++) {
        Shape input = layer->inputs[index]->shape;
        layer->is_sum &=
            same_size(input, layer->shape) && shape_channels(input) == shape_channels(layer->shape);
        if (same_size(input, layer->shape))
            continue;
        Window window = fitting(input, layer->shape).pooling.window;
        int64_t taller = shape_height(input) - shape_height(layer->shape);
        if (window.y.stride != window.x.stride ||
            taller * (shape_width(input) - shape_width(layer->shape)) < 0)
            return FAIL_AT(setup->error, layer_place(layer, "from"),
                           "cannot add %s (%s) to %s (%s); heights and widths must differ by the "
                           "same factor",
                           layer_text(layer->inputs[index]).text, shape_text(input).text,
                           layer_text(layer->inputs[0]).text, shape_text(layer->shape).text);
        size_t fitted = (size_t)shape_rows(layer->shape) * (size_t)shape_channels(input) * sizeof(float);
        layer->workspace_bytes = MAX(layer->workspace_bytes, fitted);
    }
    layer->streams = layer->is_sum;
    layer->flops = (double)shape_count(layer->shape) * (layer->input_count - 1);
    return true;
}

/* The sum of two plain tensors as a Map, which takes one pass each way. */
static Map plain_sum(const Layer *layer, const Call *call) {
    View all = {1, {shape_count(layer->shape)}, {1}};
    return (Map){MAP_ADD,
                 {{call->inputs[0].data, all, .gradient = call->input_gradients[0].data},
                  {call->inputs[1].data, all, .gradient = call->input_gradients[1].data}},
                 call->output.data,
                 all,
                 .output_gradient = call->output_gradient.data};
}

static bool adds_two(const Layer *layer) {
    return layer->is_sum && layer->input_count == 2;
}

static void forward(const Layer *layer, const Call *call) {
    if (adds_two(layer) && source_is_plain(&call->inputs[0]) && source_is_plain(&call->inputs[1]) &&
        sink_is_plain(&call->output)) {
        Map job = plain_sum(layer, call);
        call->backend->map(call->device, &job);
        return;
    }
    int64_t rows = shape_rows(layer->shape);
    int channels = shape_channels(layer->shape);
    int together = layer->is_sum ? layer->input_count : 1;
    call->backend->transfer(call->device,
                            &(Transfer){call->inputs, together, call->output, rows, channels, 0, 0});
    for (int index = together; index < layer->input_count; index++) {
        Shape shape = layer->inputs[index]->shape;
        Source input = call->inputs[index];
        if (!same_size(shape, layer->shape)) {
            Resampling fit = fitting(shape, layer->shape);
            resample(call, &fit, input.data, call->workspace, false);
            input.data = call->workspace;
        }
        Sink sum = {channels, call->output.data, .addend = call->output.data};
        copy_channels(call, input, 0, sum, 0, rows, MIN(channels, input.channels));
    }
}

static void backward(const Layer *layer, const Call *call) {
    if (adds_two(layer) && source_is_plain(&call->output_gradient) &&
        sink_is_plain(&call->input_gradients[0]) && sink_is_plain(&call->input_gradients[1])) {
        Map job = plain_sum(layer, call);
        call->backend->map_backward(call->device, &job);
        return;
    }
    int64_t rows = shape_rows(layer->shape);
    for (int index = 0; index < layer->input_count; index++) {
        Shape shape = layer->inputs[index]->shape;
        Sink gradient = call->input_gradients[index];
        if (!gradient.data)
            continue;
        bool fits = same_size(shape, layer->shape);
        Sink fitted = fits ? gradient : plain_sink(call->workspace, gradient.channels);
        int shared = MIN(shape_channels(layer->shape), gradient.channels);
        copy_channels(call, call->output_gradient, 0, fitted, 0, rows, shared);
        copy_channels(call, (Source){}, 0, fitted, shared, rows, gradient.channels - shared);
        if (!fits) {
            Resampling fit = fitting(shape, layer->shape);
            resample(call, &fit, fitted.data, gradient.data, true);
        }
    }
}

const LayerType shortcut_layer = {
    .name = "shortcut",
    .summary = "adds earlier layers' outputs to the previous one",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(Shortcut),
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
