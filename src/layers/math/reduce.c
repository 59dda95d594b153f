/* Layers that fold some axes away: [reduce], [dot], [sqr_diff_mean] and [pnorm]. */
#include "layers/math/mapping.h"

#include <float.h>

typedef enum { OP_SUM, OP_MEAN, OP_MAX, OP_MIN, OP_PROD, OP_NORM2, OP_ISNAN, OP_ARGMAX, OP_ARGMIN } Operation;

typedef struct {
    Map job;
    Operation op;
    Numbers axes;
    bool keep;
    const char *from;
    int output, p;
    View indices; /* counts through the folded axes */
} Reduction;

/* ---- Passes. Whatever has one value for each output shares the output's view ---- */

static void map_outputs(const Call *call, const Map *job, Formula formula, const float *a, const float *b,
                        float *to) {
    run_map(call, &(Map){formula, {{a, job->view}, {b, job->view}}, to, job->view});
}

static void norm_forward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    run_map(call, &job);
    map_outputs(call, &job, MAP_SQRT, job.output, nullptr, job.output);
}

static void norm_backward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    MapOperand x = job.inputs[0];
    map_outputs(call, &job, MAP_DIV_OR_ZERO, job.output_gradient, job.output, call->workspace);
    run_map(call, &(Map){MAP_MUL, {x, {call->workspace, job.view}}, x.gradient, x.view});
}

/* Ties share the gradient. */
static void extreme_backward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    MapOperand x = job.inputs[0], extreme = {job.output, job.view};
    float *shares = call->workspace;
    run_map(call, &(Map){MAP_EQUAL, {x, extreme}, shares, job.view});
    map_outputs(call, &job, MAP_DIV_OR_ZERO, job.output_gradient, shares, shares);
    run_map(call, &(Map){MAP_IF_SAME, {x, extreme, {shares, job.view}}, x.gradient, x.view});
}

/* A factor's slope is the product over it. For a zero, it is the product of the rest if that is the only
 * zero. */
static void product_backward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    MapOperand x = job.inputs[0];
    float *zeros = call->workspace, *rest = zeros + shape_count(layer->shape), *whole = zeros;
    run_map(call, &(Map){MAP_EQUAL, {x, constant_operand(0)}, zeros, job.view});
    run_map(call, &(Map){MAP_REPLACE, {x, x}, rest, job.view, FOLD_PRODUCT, .p = 0, .q = 1});
    run_map(call,
            &(Map){MAP_IF_SAME, {{zeros, job.view}, constant_operand(1), {rest, job.view}}, rest, job.view});
    map_outputs(call, &job, MAP_MUL, job.output_gradient, rest, rest);
    map_outputs(call, &job, MAP_MUL, job.output_gradient, job.output, whole);
    run_map(call, &(Map){MAP_OTHERS_PRODUCT, {x, {whole, job.view}, {rest, job.view}}, x.gradient, x.view});
}

/* The least index at which the extreme is found. */
static void index_forward(const Layer *layer, const Call *call) {
    const Reduction *self = layer->state;
    Map job = bound_map(layer, call);
    job.output = call->workspace;
    run_map(call, &job);
    run_map(call, &(Map){MAP_IF_SAME,
                         {job.inputs[0], {job.output, job.view}, {call->table, self->indices}},
                         call->output.data,
                         job.view,
                         FOLD_MIN,
                         .p = FLT_MAX});
}

static const char *const names[] = {"sum",   "mean",  "max",    "min",    "prod",
                                    "norm2", "isnan", "argmax", "argmin", nullptr};

static const struct {
    Formula formula;
    Fold fold;
    void (*forward)(const Layer *, const Call *), (*backward)(const Layer *, const Call *);
    int scratch_tensors;
} operations[] = {
    [OP_SUM] = {MAP_COPY, FOLD_SUM, mapping_forward, mapping_backward, 0},
    [OP_MEAN] = {MAP_COPY, FOLD_MEAN, mapping_forward, mapping_backward, 0},
    [OP_MAX] = {MAP_COPY, FOLD_MAX, mapping_forward, extreme_backward, 1},
    [OP_MIN] = {MAP_COPY, FOLD_MIN, mapping_forward, extreme_backward, 1},
    [OP_PROD] = {MAP_COPY, FOLD_PRODUCT, mapping_forward, product_backward, 2},
    [OP_NORM2] = {MAP_SQUARE, FOLD_SUM, norm_forward, norm_backward, 1},
    [OP_ISNAN] = {MAP_IS_NAN, FOLD_MAX, mapping_forward, nullptr, 0},
    [OP_ARGMAX] = {MAP_COPY, FOLD_MAX, index_forward, nullptr, 1},
    [OP_ARGMIN] = {MAP_COPY, FOLD_MIN, index_forward, nullptr, 1},
};

/* ---- Setup ---- */

/* For a layer whose Map is started, and whose shape is the result's. */
static void use_operation(Layer *layer, Operation op) {
    Map *job = layer->state;
    job->formula = operations[op].formula;
    job->fold = operations[op].fold;
    layer->forward = operations[op].forward;
    layer->backward = operations[op].backward;
    layer->no_gradient = !layer->backward;
    layer->backward_needs_inputs = layer->backward_needs_output =
        layer->backward && layer->backward != mapping_backward;
    layer->workspace_bytes =
        (size_t)(operations[op].scratch_tensors * shape_count(layer->shape)) * sizeof(float);
}

/* Takes the axes out of the layer's shape and its Map's output. Without axes=, they are those from `first`
 * on. */
static bool fold_axes(Layer *layer, const Setup *setup, int first) {
    Reduction *self = layer->state;
    Shape whole = layer->shape;
    int axes[MAX_RANK], sizes[MAX_RANK] = {1}, rank = 0;
    if (!layer_read_axes(layer, setup, "axes", &self->axes, whole.rank, axes))
        return false;
    bool folds[MAX_RANK] = {false};
    for (int item = 0; item < self->axes.count; item++)
        folds[axes[item]] = true;
    Shape counted = {.rank = whole.rank};
    for (int axis = 0; axis < whole.rank; axis++) {
        folds[axis] |= self->axes.count == 0 && axis >= first;
        counted.sizes[axis] = folds[axis] ? whole.sizes[axis] : 1;
        if (!folds[axis] || self->keep)
            sizes[rank++] = folds[axis] ? 1 : whole.sizes[axis];
    }
    self->indices = view_of(counted);
    layer->shape = shape_derived(whole, rank > 0 ? rank : 1, sizes);
    self->job.view = rank > 0 ? view_of(layer->shape) : (View){};
    for (int axis = 0; axis < whole.rank; axis++)
        if (folds[axis] && !self->keep)
            self->job.view = view_insert(self->job.view, axis, 1);
    return true;
}

static bool set_up_reduce(Layer *layer, const Setup *setup) {
    const Reduction *self = layer->state;
    layer_start_map(layer, MAP_COPY, 1);
    if (!fold_axes(layer, setup, 1))
        return false;
    use_operation(layer, self->op);
    if (layer->forward != index_forward)
        return true;
    int64_t count = view_count(self->indices);
    layer->table_bytes = (size_t)count * sizeof(float);
    return count <= MAX_CHANNELS ||
           FAIL_AT(
               setup->error, layer_place(layer, "axes"),
               "these axes have %lld positions, and indices are exact only up to %d; reduce fewer at once",
               (long long)count, MAX_CHANNELS);
}

static bool set_up_dot(Layer *layer, const Setup *setup) {
    return layer_broadcast_inputs(layer, setup, 1, 1) && layer_start_map(layer, MAP_MUL, 2) &&
           fold_axes(layer, setup, 1);
}

static bool set_up_sqr_diff_mean(Layer *layer, const Setup *setup) {
    if (!layer_broadcast_inputs(layer, setup, 1, 1))
        return false;
    layer_start_map(layer, MAP_SQR_DIFF, 2)->fold = FOLD_MEAN;
    return fold_axes(layer, setup, layer->shape.rank > 2 ? 2 : 1);
}

static bool set_up_pnorm(Layer *layer, const Setup *setup) {
    const Reduction *self = layer->state;
    int last = layer->shape.rank - 1, features = layer->shape.sizes[last];
    if (features % self->output != 0)
        return FAIL_AT(setup->error, layer_place(layer, "output"),
                       "output=%d does not divide the last axis, which has %d values", self->output,
                       features);
    Map *job = layer_start_map(layer, MAP_COPY, 1);
    layer->shape.sizes[last] = self->output;
    job->inputs[0].view = view_split(job->inputs[0].view, last, features / self->output);
    job->view = view_insert(view_of(layer->shape), last + 1, 1);
    if (self->p == 2)
        use_operation(layer, OP_NORM2);
    else
        job->formula = self->p == 1 ? MAP_ABS : MAP_IS_NONZERO;
    job->p = FLT_EPSILON;
    layer->no_gradient = self->p == 0;
    return true;
}

#define AXES_OPTIONS(usual_axes, usually_kept)                                                            \
    NUMBERS_OPTION(Reduction, axes, .min = -MAX_RANK, .max = MAX_RANK - 1, .fallback_help = (usual_axes), \
                   .help = "the axes to reduce"),                                                         \
        FLAG_OPTION(Reduction, keep, .fallback = (usually_kept), .help = "keeps them, with a size of 1")

static const Option reduce_options[] = {
    CHOICE_OPTION(
        Reduction, op, .choices = names, .required = true,
        .help =
            "norm2 is the Euclidean norm, isnan is 1 if any value is NaN, and argmax gives the first index"),
    AXES_OPTIONS("all but the batch", false),
    END_OPTIONS,
};

static const Option dot_options[] = {
    TEXT_OPTION(Reduction, from, .required = true, .help = "the other factor, which broadcasts"),
    AXES_OPTIONS("all but the batch", false),
    END_OPTIONS,
};

static const Option sqr_diff_mean_options[] = {
    TEXT_OPTION(Reduction, from, .required = true,
                .help = "what to subtract, such as each channel's mean; it broadcasts"),
    AXES_OPTIONS("those after the channels", true),
    END_OPTIONS,
};

static const Option pnorm_options[] = {
    INT_OPTION(Reduction, output, .required = true, .min = 1,
               .help = "how many equal runs the last axis has"),
    INT_OPTION(Reduction, p, .fallback = 2, .max = 2,
               .help = "the norm; 0 counts the values that are not zero"),
    END_OPTIONS,
};

const LayerType reduce_layer = {
    .name = "reduce",
    .summary = "a sum, mean, extreme, product, norm or index over some axes",
    .options = reduce_options,
    .state_size = sizeof(Reduction),
    .setup = set_up_reduce,
    .fill_table = fill_with_indices,
};

#define SUM_OF_FORMULA                                                                          \
    .state_size = sizeof(Reduction), .backward_needs_inputs = true, .forward = mapping_forward, \
    .backward = mapping_backward

const LayerType dot_layer = {
    .name = "dot",
    .summary = "the sum of two tensors' products over some axes",
    .options = dot_options,
    .setup = set_up_dot,
    SUM_OF_FORMULA,
};

const LayerType sqr_diff_mean_layer = {
    .name = "sqr_diff_mean",
    .summary = "the mean squared difference of two tensors over some axes",
    .options = sqr_diff_mean_options,
    .setup = set_up_sqr_diff_mean,
    SUM_OF_FORMULA,
};

const LayerType pnorm_layer = {
    .name = "pnorm",
    .summary = "the norm of each equal run of the last axis, as in Kaldi",
    .options = pnorm_options,
    .setup = set_up_pnorm,
    SUM_OF_FORMULA,
};
