/* Losses that compare the input with targets. Each sample's is a sum over its values, or for mse a mean. */
#include "layers/math/mapping.h"

#include <float.h>

/* clang-format off */
#define LOSSES(X) \
    X(sse,        MAP_SQR_DIFF) \
    X(mse,        MAP_SQR_DIFF) \
    X(masked,     MAP_MASKED_SSE) \
    X(L1,         MAP_ABS_DIFF) \
    X(smooth,     MAP_SMOOTH) \
    X(smooth_row, MAP_SMOOTH_ROW) \
    X(bce,        MAP_BCE) \
    X(bce_logits, MAP_BCE_LOGITS) \
    X(cce,        MAP_CCE)
/* clang-format on */

#define ENUMERATOR(name, formula) LOSS_##name,
#define NAME(name, formula) #name,
#define FORMULA_OF(name, formula) formula,

static const char *const names[] = {LOSSES(NAME) nullptr};
static const Formula formulas[] = {LOSSES(FORMULA_OF)};

constexpr float MASKED_TARGET = -1234; /* darknet's */

typedef struct {
    Map job;
    enum { LOSSES(ENUMERATOR) } type;
    float scale, beta, pos_weight, on_value, off_value;
    bool labels;
    int axis;
    View classes;
} Cost;

static const Option options[] = {
    CHOICE_OPTION(Cost, type, .choices = names,
                  .help = "bce and cce take probabilities; masked is sse without the targets that are -1234; "
                          "right after [softmax], sse is cross-entropy, as in darknet"),
    FLOAT_OPTION(Cost, scale, .fallback = 1, .help = "multiplies the gradient"),
    FLOAT_OPTION(Cost, beta, .fallback = 1, .min = FLT_MIN,
                 .help = "smooth_row is quadratic while a sample's absolute errors sum to less"),
    FLOAT_OPTION(Cost, pos_weight, .fallback = 1,
                 .help = "the weight of the positive class in bce and bce_logits"),
    FLAG_OPTION(Cost, labels, .help = "cce's targets are class numbers, and not distributions"),
    CHANNEL_AXIS_OPTION(Cost, "the axis of the classes, with labels"),
    FLOAT_OPTION(Cost, on_value, .fallback = 1, .help = "the target of a label's class"),
    FLOAT_OPTION(Cost, off_value, .help = "the target of the other classes"),
    UNUSED_OPTION(ratio),
    UNUSED_OPTION(noobj),
    UNUSED_OPTION(thresh),
    END_OPTIONS,
};

static bool check_keys(const Layer *layer, const Setup *setup) {
    const Cost *self = layer->state;
    bool binary = self->type == LOSS_bce || self->type == LOSS_bce_logits;
    return (self->type == LOSS_smooth_row ||
            REFUSE_KEYS(layer, setup, "is only for type=smooth_row", "beta")) &&
           (binary || REFUSE_KEYS(layer, setup, "is only for type=bce and bce_logits", "pos_weight")) &&
           (self->type == LOSS_cce || REFUSE_KEYS(layer, setup, "is only for type=cce", "labels")) &&
           (self->labels ||
            REFUSE_KEYS(layer, setup, "is only for labels=1", "axis", "on_value", "off_value"));
}

static bool set_up_labels(Layer *layer, const Setup *setup) {
    Cost *self = layer->state;
    int axis = 0;
    if (!layer_read_channel_axis(layer, setup, self->axis, &axis))
        return false;
    if (axis == 0 || layer->shape.sizes[axis] > MAX_CHANNELS)
        return FAIL_AT(setup->error, layer_place(layer, "axis"),
                       "the classes need an axis after the batch, with at most %d of them", MAX_CHANNELS);
    layer->target_shape.sizes[axis] = 1;
    layer->table_bytes = (size_t)layer->shape.sizes[axis] * sizeof(float);
    self->classes = view_along(layer->shape, axis);
    self->job.formula = MAP_CCE_LABEL;
    self->job.p = self->on_value;
    self->job.q = self->off_value;
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    const Cost *self = layer->state;
    if (!check_keys(layer, setup))
        return false;
    Map *job = layer_start_map(layer, formulas[self->type], 1);
    job->view = view_along(layer->shape, 0);
    job->fold = self->type == LOSS_mse ? FOLD_MEAN : FOLD_SUM;
    job->p = self->type == LOSS_masked ? MASKED_TARGET : self->pos_weight;
    job->loss_scale = self->scale;
    if (self->type == LOSS_smooth_row) {
        job->p = self->beta;
        job->q = self->beta / 2 / (float)shape_sample_count(layer->shape);
        layer->saved_bytes = (size_t)shape_batch(layer->shape) * sizeof(float);
    }
    /* Darknet adds this layer's errors to those of the softmax's own cross-entropy, past its slopes. */
    if (self->type == LOSS_sse && layer->inputs[0]->gives_probabilities) {
        job->formula = MAP_CCE;
        job->loss_scale += 1;
    }
    layer->is_identity = self->type != LOSS_bce_logits;
    layer->target_shape = layer->shape;
    return !self->labels || set_up_labels(layer, setup);
}

static Map job_of(const Layer *layer, const Call *call) {
    const Cost *self = layer->state;
    Map job = bound_map(layer, call);
    job.inputs[1] = tensor_operand(call->targets, layer->target_shape);
    job.inputs[2] =
        self->labels ? (MapOperand){call->table, self->classes} : (MapOperand){call->saved, job.view};
    job.output = call->losses;
    job.output_gradient = nullptr;
    job.loss_scale *= call->loss_scale;
    return job;
}

static void forward(const Layer *layer, const Call *call) {
    Map job = job_of(layer, call);
    if (!layer->is_identity)
        run_map(call, &(Map){MAP_ACTIVATION,
                             {job.inputs[0]},
                             call->output.data,
                             job.inputs[0].view,
                             .activation = ACTIVATION_LOGISTIC});
    if (!call->targets)
        return;
    if (job.formula == MAP_SMOOTH_ROW)
        run_map(call, &(Map){MAP_ABS_DIFF, {job.inputs[0], job.inputs[1]}, call->saved, job.view});
    run_map(call, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Map job = job_of(layer, call);
    run_map_backward(call, &job);
}

const LayerType cost_layer = {
    .name = "cost",
    .summary = "a loss against targets; its output is its input, or for bce_logits the probabilities",
    .options = options,
    .state_size = sizeof(Cost),
    .is_loss = true,
    .backward_needs_inputs = true,
    .setup = setup,
    .fill_table = fill_with_indices,
    .forward = forward,
    .backward = backward,
};
