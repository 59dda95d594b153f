/* Turns a convolution, with its groups and strides, into correlations. */
#include "compute/jobs/convolution.h"
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/depthwise.h"

static bool is_depthwise(const ConvolutionShape *shape) {
    return shape->groups > 1 && shape->groups == shape->inputs && shape->groups == shape->outputs;
}

static int64_t tap_count(const ConvolutionShape *shape) {
    return (int64_t)shape->window.y.taps * shape->window.x.taps;
}

/* ---- Groups narrower than a vector run in bundles, as one group with block-diagonal weights ---- */

static int bundle_size(const ConvolutionShape *shape) {
    return CLAMP(LANES / (MIN(shape->inputs, shape->outputs) / shape->groups), 1, shape->groups);
}

/* The size of the bundled weights; zero when the weights serve as they are. */
static int64_t bundled_floats(const ConvolutionShape *shape) {
    int64_t floats = tap_count(shape) * bundle_size(shape) * (shape->inputs / shape->groups) * shape->outputs;
    return bundle_size(shape) > 1 ? padded_step(floats) : 0;
}

/* Copies the diagonal blocks into the bundled form, or out of it. */
static void copy_diagonal(const ConvolutionShape *shape, const float *from, float *to, bool into_bundles,
                          bool add) {
    int64_t inputs = shape->inputs / shape->groups;
    int64_t outputs = shape->outputs / shape->groups;
    int64_t bundle = bundle_size(shape);
    for (int64_t tap = 0; tap < tap_count(shape); tap++)
        for (int64_t group = 0; group < shape->groups; group++) {
            int64_t own = tap * inputs * shape->outputs + group * outputs;
            int64_t bundled = (tap * bundle + group % bundle) * inputs * shape->outputs + group * outputs;
            matrix_copy(&(MatrixCopy){inputs, outputs, from + (into_bundles ? own : bundled), shape->outputs,
                                      to + (into_bundles ? bundled : own), shape->outputs, false, add});
        }
}

/* ---- Geometry ---- */

static Axis forward_axis(Slide slide) {
    return (Axis){slide, .size = slide.outputs, .step = 1, .kernel = slide.taps, .tap_step = 1};
}

/*
 * The inputs at phase, phase + stride, ... all lie under the same taps. Their gradient is a correlation at
 * stride 1 of the output's gradient with those taps, reversed.
 */
static Axis backward_axis(Slide slide, int phase) {
    Axis axis = {
        .slide = {.inputs = slide.outputs,
                  .outputs = (int)divide_up(slide.inputs - phase, slide.stride),
                  .stride = 1,
                  .dilation = 1},
        .size = slide.inputs,
        .first = phase,
        .step = slide.stride,
        .kernel = slide.taps,
    };
    for (int tap = slide.taps - 1; tap >= 0; tap--) {
        int distance = tap * slide.dilation - slide.padding - phase;
        if (distance % slide.stride != 0)
            continue;
        if (axis.slide.taps == 0) {
            axis.first_tap = tap;
            axis.slide.padding = distance / slide.stride;
        } else if (axis.slide.taps == 1) {
            axis.tap_step = tap - axis.first_tap;
            axis.slide.dilation = axis.slide.padding - distance / slide.stride;
        }
        axis.slide.taps++;
    }
    return axis;
}

/* Where pixels do not mix, the whole batch is one long line. */
static ConvolutionShape simplified(ConvolutionShape shape) {
    Window *window = &shape.window;
    if (slide_keeps_positions(&window->y) && slide_keeps_positions(&window->x)) {
        window->x.inputs = window->x.outputs = shape.batch * window->y.inputs * window->x.inputs;
        window->y.inputs = window->y.outputs = shape.batch = 1;
    }
    return shape;
}

/* ---- Correlations ---- */

typedef enum { MEASURE, PREPARE, RUN } Action;

typedef struct {
    Device *device;
    const Convolution *job;
    Action action;
    bool predicting;
    float *prepared, *workspace;
    ConvolutionBytes bytes;
} Walk;

static void visit(Walk *walk, const Correlation *correlation) {
    if (walk->action == MEASURE) {
        ConvolutionBytes bytes = correlation_bytes(walk->device, correlation);
        walk->bytes.workspace = MAX(walk->bytes.workspace, bytes.workspace);
        walk->bytes.prepared += bytes.prepared;
        return;
    }
    int64_t floats = walk->action == PREPARE
                         ? correlation_prepare(walk->device, correlation, walk->prepared, walk->workspace)
                         : correlate(walk->device, correlation, walk->prepared, walk->workspace);
    if (walk->prepared)
        walk->prepared += floats;
}

/* Runs the adjoint of `forward`, one phase at a time. */
static void visit_adjoint(Walk *walk, Correlation forward) {
    Correlation backward = forward;
    backward.inputs = forward.outputs;
    backward.outputs = forward.inputs;
    backward.weights.transposed = true;
    for (int y = 0; y < forward.y.slide.stride; y++)
        for (int x = 0; x < forward.x.slide.stride; x++) {
            backward.y = backward_axis(forward.y.slide, y);
            backward.x = backward_axis(forward.x.slide, x);
            backward.partner = correlation_taps(&backward) > 0 ? forward.partner : nullptr;
            if (backward.y.slide.outputs > 0 && backward.x.slide.outputs > 0)
                visit(walk, &backward);
        }
}

/* Which of a job's tensors does what. */
typedef struct {
    bool adjoint;
    const Source *source, *partner;
    const Sink *sink;
} Roles;

static Roles roles_of(const Convolution *job, bool backward) {
    bool transposed = job->shape.transposed;
    if (!backward)
        return (Roles){transposed, &job->input, nullptr, &job->output};
    const Sink *sink = job->input_gradient.data ? &job->input_gradient : nullptr;
    if (!sink && !transposed) /* the weights' gradient alone needs no phases */
        return (Roles){false, &job->input, &job->output_gradient, nullptr};
    return (Roles){!transposed, &job->output_gradient, job->weight_gradient ? &job->input : nullptr, sink};
}

static void visit_groups(Walk *walk, Weights weights, bool backward) {
    ConvolutionShape shape = simplified(walk->job->shape);
    int64_t inputs = shape.inputs / shape.groups;
    int64_t outputs = shape.outputs / shape.groups;
    int bundle = bundle_size(&shape);
    Roles roles = roles_of(walk->job, backward);
    for (int group = 0; group < shape.groups; group += bundle) {
        int groups = MIN(bundle, shape.groups - group);
        Correlation correlation = {
            .batch = shape.batch,
            .y = forward_axis(shape.window.y),
            .x = forward_axis(shape.window.x),
            .inputs = {group * inputs, groups * inputs},
            .outputs = {group * outputs, groups * outputs},
            .source = roles.source,
            .sink = roles.sink,
            .partner = roles.partner,
            .weights = {weights.values ? weights.values + group * outputs : nullptr,
                        weights.gradient ? weights.gradient + group * outputs : nullptr,
                        bundle * inputs * shape.outputs, shape.outputs, false, weights.accumulate},
            .predicting = walk->predicting,
        };
        if (roles.adjoint)
            visit_adjoint(walk, correlation);
        else
            visit(walk, &correlation);
    }
}

/* A stride longer than the input leaves taps that no phase visits. */
static bool misses_taps(const Window *window) {
    return window->y.stride > window->y.inputs || window->x.stride > window->x.inputs;
}

static void run(Device *device, const Convolution *job, Action action, bool backward) {
    const ConvolutionShape *shape = &job->shape;
    int64_t bundled = bundled_floats(shape);
    float *workspace = job->workspace;
    Walk walk = {device, job, action, job->prepared != nullptr, job->prepared, workspace + 2 * bundled, {}};
    Weights weights = {job->weights, backward ? job->weight_gradient : nullptr,
                       .accumulate = job->accumulate};
    if (bundled && (action == PREPARE || !walk.predicting)) {
        memset(workspace, 0, sizeof(float) * (size_t)(2 * bundled));
        copy_diagonal(shape, job->weights, workspace, true, false);
        weights = (Weights){workspace, weights.gradient ? workspace + bundled : nullptr, .accumulate = false};
    } else if (weights.gradient && !job->accumulate && misses_taps(&shape->window)) {
        memset(weights.gradient, 0,
               sizeof(float) * (size_t)(tap_count(shape) * shape->inputs / shape->groups * shape->outputs));
    }
    visit_groups(&walk, weights, backward);
    if (bundled && weights.gradient)
        copy_diagonal(shape, weights.gradient, job->weight_gradient, false, job->accumulate);
}

static void run_depthwise(Device *device, const Convolution *job, bool backward) {
    if (!job->shape.transposed) {
        depthwise(device, job, backward);
        return;
    }
    Convolution swapped = {job->shape,
                           job->weights,
                           .input = job->output_gradient,
                           .workspace = job->workspace,
                           .output = job->input_gradient,
                           .output_gradient = job->input,
                           .input_gradient = backward ? (Sink){} : job->output,
                           .weight_gradient = backward ? job->weight_gradient : nullptr,
                           .accumulate = job->accumulate};
    if (backward && swapped.output.data)
        depthwise(device, &swapped, false);
    if (!backward || swapped.weight_gradient)
        depthwise(device, &swapped, true);
}

ConvolutionBytes PRIMITIVE(convolution_bytes)(Device *device, const ConvolutionShape *shape) {
    bool training = shape->training;
    if (is_depthwise(shape))
        return (ConvolutionBytes){MAX(depthwise_bytes(device, shape, false),
                                      depthwise_bytes(device, shape, training || shape->transposed)),
                                  0};
    Convolution job = {.shape = *shape};
    Walk walk = {.device = device, .job = &job, .action = MEASURE, .predicting = !training};
    visit_groups(&walk, (Weights){}, false);
    float wanted = 0;
    for (int gradients = 1; training && gradients <= 3; gradients++) {
        job.weight_gradient = gradients & 1 ? &wanted : nullptr;
        job.input_gradient.data = gradients & 2 ? &wanted : nullptr;
        visit_groups(&walk, (Weights){}, true);
    }
    walk.bytes.workspace += sizeof(float) * (size_t)(2 * bundled_floats(shape));
    return walk.bytes;
}

void PRIMITIVE(convolution_prepare)(Device *device, const Convolution *job) {
    if (!is_depthwise(&job->shape))
        run(device, job, PREPARE, false);
}

void PRIMITIVE(convolve)(Device *device, const Convolution *job) {
    if (is_depthwise(&job->shape))
        run_depthwise(device, job, false);
    else
        run(device, job, RUN, false);
}

void PRIMITIVE(convolve_backward)(Device *device, const Convolution *job) {
    if (is_depthwise(&job->shape))
        run_depthwise(device, job, true);
    else
        run(device, job, RUN, true);
}
