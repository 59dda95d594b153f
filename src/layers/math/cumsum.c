/* Running sums along one axis. */
#include "layers/layer.h"

typedef struct {
    int axis;
    bool exclusive, reverse;
    Scan job;
} Cumsum;

static const Option options[] = {
    INT_OPTION(Cumsum, axis, .fallback = -1, .min = -MAX_RANK, .max = MAX_RANK - 1,
               .help = "the axis to sum along"),
    FLAG_OPTION(Cumsum, exclusive, .help = "leaves each value out of its own sum"),
    FLAG_OPTION(Cumsum, reverse, .help = "sums from the end"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Cumsum *self = layer->state;
    int axis = 0;
    if (!layer_read_axis(layer, setup, "axis", self->axis, layer->shape.rank, &axis))
        return false;
    int64_t length = layer->shape.sizes[axis], inner = view_of(layer->shape).strides[axis];
    self->job = (Scan){shape_count(layer->shape) / (length * inner), length, inner, self->exclusive};
    layer->flops = (double)shape_count(layer->shape);
    return true;
}

static void scan(const Layer *layer, const Call *call, const float *from, float *to, bool backward) {
    const Cumsum *self = layer->state;
    Scan job = self->job;
    job.reverse = self->reverse != backward;
    job.from = from;
    job.to = to;
    call->backend->scan(call->device, &job);
}

static void forward(const Layer *layer, const Call *call) {
    scan(layer, call, call->inputs[0].data, call->output.data, false);
}

static void backward(const Layer *layer, const Call *call) {
    scan(layer, call, call->output_gradient.data, call->input_gradients[0].data, true);
}

const LayerType cumsum_layer = {
    .name = "cumsum",
    .summary = "running sums along an axis",
    .options = options,
    .state_size = sizeof(Cumsum),
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
