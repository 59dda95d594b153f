/* [layernorm] and [rmsnorm]: normalise over some axes, with a weight for each position on them. */
#include "base/numbers.h"
#include "layers/norms/normalizing.h"

typedef struct {
    Normalize job;
    Numbers axes;
    float epsilon;
    bool affine, bias;
} LayerNorm;

#define SHARED_OPTIONS                                                                             \
    NUMBERS_OPTION(LayerNorm, axes, .min = -MAX_RANK, .max = MAX_RANK - 1, .fallback_help = "-1",  \
                   .help = "the axes to normalise over; 1 is an image's channels"),                \
        FLOAT_OPTION(LayerNorm, epsilon, .fallback = 1e-5, .help = "added under the square root"), \
        FLAG_OPTION(LayerNorm, affine, .fallback = 1,                                              \
                    .help = "learns a weight for each position on the axes")

static const Option layernorm_options[] = {
    SHARED_OPTIONS,
    FLAG_OPTION(LayerNorm, bias, .fallback = 1, .help = "with affine, learns a bias too"),
    END_OPTIONS,
};

static const Option rmsnorm_options[] = {SHARED_OPTIONS, END_OPTIONS};

typedef struct {
    bool has[MAX_RANK];
    Shape sizes; /* in rising order of the axes */
} Axes;

static bool read_axes(const Layer *layer, const Setup *setup, Axes *axes) {
    const LayerNorm *self = layer->state;
    Shape shape = layer->shape;
    int listed[MAX_RANK] = {shape.rank - 1};
    if (!layer_read_axes(layer, setup, "axes", &self->axes, shape.rank, listed))
        return false;
    *axes = (Axes){};
    for (int item = 0; item < MAX(self->axes.count, 1); item++)
        axes->has[listed[item]] = true;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes->has[axis])
            axes->sizes.sizes[axes->sizes.rank++] = shape.sizes[axis];
    return true;
}

/* How many values apart in memory those of one set are, or 0 if they are not evenly spaced. */
static int64_t spacing_of(Shape shape, const Axes *axes) {
    View set = view_of(shape);
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (!axes->has[axis])
            set = view_select(set, axis, 0);
    views_simplify(&set, 1);
    return set.rank == 1 ? set.strides[0] : 0;
}

typedef struct {
    char text[2 * MAX_RANK + 1];
} AxisList;

static AxisList list_of(const int *axes, int count) {
    AxisList list = {""};
    for (int item = 0; item < count; item++) {
        list.text[2 * item] = (char)('0' + axes[item]);
        list.text[2 * item + 1] = item + 1 < count ? ',' : '\0';
    }
    return list;
}

/* Moves the axes to the end, and back afterwards. */
static bool expand(Layer *layer, const Setup *setup, const Axes *axes, bool centers) {
    const LayerNorm *self = layer->state;
    int rank = layer->shape.rank, count = axes->sizes.rank;
    int order[MAX_RANK] = {}, back[MAX_RANK] = {}, last[MAX_RANK] = {};
    for (int axis = 0, kept = 0, moved = 0; axis < rank; axis++) {
        back[axis] = axes->has[axis] ? rank - count + moved++ : kept++;
        order[back[axis]] = axis;
        last[axis] = rank - count + axis;
    }
    return layer_expand(
        layer, setup, "[transpose] order=%s [%s] axes=%s epsilon=%.9g affine=%d%s [transpose] order=%s",
        list_of(order, rank).text, layer->type->name, list_of(last, count).text, self->epsilon, self->affine,
        centers && !self->bias ? " bias=0" : "", list_of(back, rank).text);
}

static bool set_up(Layer *layer, const Setup *setup, bool centers) {
    LayerNorm *self = layer->state;
    Axes axes;
    if (!read_axes(layer, setup, &axes))
        return false;
    if (axes.has[0])
        return FAIL_AT(setup->error, layer_place(layer, "axes"),
                       "[%s] works within each sample, and axis 0 is the batch; see [batchnorm]",
                       layer->type->name);
    if (spacing_of(layer->shape, &axes) == 0) {
        layer_arrange_input(layer, setup, 0, !layer->shape.channels_last);
        layer->shape = layer->inputs[0]->shape;
    }
    int64_t spacing = spacing_of(layer->shape, &axes), length = shape_count(axes.sizes);
    if (spacing == 0)
        return expand(layer, setup, &axes, centers);

    int64_t outer = shape_count(layer->shape) / length / spacing;
    self->job =
        spacing == 1
            ? (Normalize){1, outer, length, .group = 1}
            : (Normalize){
                  outer, length, spacing, .group = 1, .sets_of_columns = true, .weights_of_rows = true};
    self->job.centers = centers;
    self->job.epsilon = self->epsilon;
    self->job.gain = 1;
    Parameter weight = {.shape = axes.sizes};
    if (layer->shape.channels_last && axes.has[1]) { /* the weights keep their channels last too */
        weight.outputs = shape_channels(layer->shape);
        weight.taps = (int)(length / weight.outputs);
    }
    if (self->affine)
        normalizing_add_parameters(layer, setup, weight, self->bias);
    normalizing_setup(layer, setup);
    return true;
}

static bool set_up_layernorm(Layer *layer, const Setup *setup) {
    return set_up(layer, setup, true);
}

static bool set_up_rmsnorm(Layer *layer, const Setup *setup) {
    return set_up(layer, setup, false);
}

const LayerType layernorm_layer = {
    .name = "layernorm",
    .summary =
        "gives the values along some axes a mean of 0 and a variance of 1, then scales and shifts them",
    .options = layernorm_options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(LayerNorm),
    .setup = set_up_layernorm,
    .forward = normalizing_forward,
    .backward = normalizing_backward,
};

const LayerType rmsnorm_layer = {
    .name = "rmsnorm",
    .summary = "divides the values along some axes by their root mean square, then scales them",
    .options = rmsnorm_options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(LayerNorm),
    .setup = set_up_rmsnorm,
    .forward = normalizing_forward,
    .backward = normalizing_backward,
};
