/* Turns scores into probabilities. Where no layer reads it, it is also the cross-entropy loss. */
#include "layers/layer.h"

typedef enum { TARGETS_DISTRIBUTIONS, TARGETS_INDICES } Targets;
typedef enum { REDUCTION_SUM, REDUCTION_MEAN } Reduction;

typedef struct {
    Softmax job;
    int axis, groups;
    float temperature, beta, label_smooth_eps;
    bool log, noloss;
    Targets targets;
    Reduction reduction;
} SoftmaxLayer;

enum { WHOLE_SAMPLE = MAX_RANK };

static const char *const targets_names[] = {"distributions", "indices", nullptr};
static const char *const reduction_names[] = {"sum", "mean", nullptr};

static const Option options[] = {
    INT_OPTION(SoftmaxLayer, axis, .fallback = WHOLE_SAMPLE, .fallback_help = "all but the batch",
               .min = -MAX_RANK, .max = MAX_RANK - 1, .help = "the axis along which the values sum to 1"),
    INT_OPTION(SoftmaxLayer, groups, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "splits that axis, or the flattened sample, into equal runs that each sum to 1"),
    FLOAT_OPTION(SoftmaxLayer, temperature, .fallback = 1, .min = 1e-6, .help = "divides the scores first"),
    FLOAT_OPTION(SoftmaxLayer, beta, .fallback = 1, .min = 1e-6, .max = 1e6,
                 .help = "multiplies the scores first"),
    FLAG_OPTION(SoftmaxLayer, log, .help = "gives the logarithms of the probabilities"),
    FLAG_OPTION(SoftmaxLayer, noloss, .help = "is no loss, even where no layer reads it"),
    CHOICE_OPTION(SoftmaxLayer, targets, .choices = targets_names,
                  .help =
                      "indices: each run has a class number, and a negative one leaves it out of the loss"),
    FLOAT_OPTION(SoftmaxLayer, label_smooth_eps, .max = 1,
                 .help = "share of each target that is spread evenly over its run"),
    CHOICE_OPTION(SoftmaxLayer, reduction, .choices = reduction_names,
                  .help = "how a sample's loss follows from those of its runs"),
    END_OPTIONS,
};

/* Whether one axis holds all of a sample, as the channels do after a global pool. */
static bool is_a_list(Shape shape) {
    for (int axis = 1; axis < shape.rank; axis++)
        if (shape.sizes[axis] == shape_sample_count(shape))
            return true;
    return false;
}

static bool read_axis(Layer *layer, const Setup *setup, int *axis) {
    const SoftmaxLayer *self = layer->state;
    if (self->axis != WHOLE_SAMPLE)
        return layer_read_axis(layer, setup, "axis", self->axis, layer->shape.rank, axis);
    if (is_a_list(layer->shape)) {
        layer->shape = (Shape){2, {shape_batch(layer->shape), (int)shape_sample_count(layer->shape)}, false};
    } else if (self->groups > 1 || self->targets == TARGETS_INDICES) {
        layer_arrange_input(layer, setup, 0, false); /* these count positions in darknet's order */
        layer->shape = layer->inputs[0]->shape;
    }
    *axis = WHOLE_SAMPLE;
    return true;
}

/* A target for each run, stored in the order of the runs. */
static Shape index_shape(Shape shape, int axis, int groups) {
    if (axis == WHOLE_SAMPLE)
        return (Shape){2, {shape_batch(shape), groups}, false};
    shape.sizes[axis] = groups;
    return shape;
}

static bool setup(Layer *layer, const Setup *setup) {
    SoftmaxLayer *self = layer->state;
    int axis = 0;
    if (!read_axis(layer, setup, &axis))
        return false;
    Shape shape = layer->shape;
    int64_t size = axis == WHOLE_SAMPLE ? shape_sample_count(shape) : shape.sizes[axis];
    int64_t step = axis == WHOLE_SAMPLE ? 1 : view_of(shape).strides[axis];
    if (size % self->groups != 0)
        return FAIL_AT(setup->error, layer_place(layer, "groups"),
                       "groups=%d must divide the %d values that it splits, of this layer's %s input",
                       self->groups, (int)size, shape_text(shape).text);
    int64_t length = size / self->groups, runs = shape_count(shape) / length;
    self->job = (Softmax){
        .blocks = step == 1 ? 1 : runs / step,
        .runs = step == 1 ? runs : step,
        .length = length,
        .block_step = length * step,
        .run_step = step == 1 ? length : 1,
        .step = step,
        .scale = self->beta / self->temperature,
        .logarithm = self->log,
        .indices = self->targets == TARGETS_INDICES,
        .smoothing = self->label_smooth_eps,
        .run_weight = self->reduction == REDUCTION_MEAN ? (float)shape_batch(shape) / (float)runs : 1,
        .samples = shape_batch(shape),
    };
    layer->is_loss = !self->noloss && axis != 0;
    layer->gives_probabilities = !self->log;
    layer->workspace_bytes = (size_t)runs * sizeof(float);
    if (self->job.indices)
        layer->target_shape = index_shape(shape, axis, self->groups);
    return true;
}

static Softmax softmax_of(const Layer *layer, const Call *call) {
    Softmax job = ((const SoftmaxLayer *)layer->state)->job;
    job.input = call->inputs[0].data;
    job.output = call->output.data;
    job.targets = call->targets;
    job.run_losses = call->workspace;
    job.losses = call->losses;
    job.loss_scale = call->loss_scale;
    job.output_gradient = call->output_gradient.data;
    job.input_gradient = call->input_gradients[0].data;
    return job;
}

static void forward(const Layer *layer, const Call *call) {
    Softmax job = softmax_of(layer, call);
    call->backend->softmax(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Softmax job = softmax_of(layer, call);
    call->backend->softmax_backward(call->device, &job);
}

const LayerType softmax_layer = {
    .name = "softmax",
    .alias = "soft",
    .summary = "turns scores into probabilities; where no layer reads it, also the cross-entropy loss",
    .options = options,
    .state_size = sizeof(SoftmaxLayer),
    .is_loss = true,
    .is_plain_if_read = true,
    .loss_keys = (const char *const[]){"targets", "label_smooth_eps", "reduction", nullptr},
    .backward_needs_output = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
