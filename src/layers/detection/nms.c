/* Keeps the best of overlapping boxes. A row is a score, left, top, width, height, and anything else. */
#include "layers/layer.h"

typedef struct {
    float iou_threshold, absent_score;
    bool indices;
} Nms;

static const Option options[] = {
    FLOAT_OPTION(Nms, iou_threshold, .fallback = 0.5, .max = 1,
                 .help = "a row goes if it overlaps a better, kept one by this much or more"),
    FLOAT_OPTION(Nms, absent_score, .fallback = -FLT_MAX, .min = -FLT_MAX,
                 .help = "the score of the empty rows that follow the kept ones"),
    FLAG_OPTION(Nms, indices, .help = "gives the kept rows' indices instead, followed by -1"),
    END_OPTIONS,
};

static Suppression sizes_of(const Layer *layer) {
    Shape input = layer->inputs[0]->shape;
    int rows = input.sizes[input.rank - 2];
    return (Suppression){(int)(shape_rows(input) / rows), rows, shape_channels(input)};
}

static Gather gathering_of(const Layer *layer) {
    Suppression sizes = sizes_of(layer);
    return (Gather){sizes.lists, sizes.rows, sizes.rows, sizes.fields, 1};
}

static bool setup(Layer *layer, const Setup *setup) {
    const Nms *self = layer->state;
    layer_arrange_input(layer, setup, 0, false);
    Shape input = layer->shape = layer->inputs[0]->shape;
    if (input.rank < 3 || shape_channels(input) < 1 + BOX_FIELDS ||
        input.sizes[input.rank - 2] > MAX_CHANNELS)
        return layer_refuse_input(layer, setup, 0, "up to 2^24 rows of a score and a box, 5 values or more");
    Gather backward = gathering_of(layer);
    size_t backward_bytes = setup->device->backend->scatter_bytes(setup->device, &backward);
    layer->workspace_bytes = MAX((size_t)shape_rows(input) * SUPPRESSION_ROW_BYTES, backward_bytes);
    layer->saved_bytes = self->indices ? 0 : (size_t)shape_rows(input) * sizeof(float);
    layer->no_gradient = self->indices;
    return !self->indices || layer_take_sizes(layer, setup, view_select(view_of(input), input.rank - 1, 0));
}

static void forward(const Layer *layer, const Call *call) {
    const Nms *self = layer->state;
    Suppression job = sizes_of(layer);
    job.threshold = self->iou_threshold;
    job.absent_score = self->absent_score;
    job.from = call->inputs[0].data;
    job.sources = self->indices ? call->output.data : call->saved;
    job.to = self->indices ? nullptr : call->output.data;
    job.workspace = call->workspace;
    call->backend->suppress(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Gather job = gathering_of(layer);
    job.indices = call->saved;
    job.from = call->output_gradient.data;
    job.to = call->input_gradients[0].data;
    job.workspace = call->workspace;
    call->backend->scatter(call->device, &job);
}

const LayerType nms_layer = {
    .name = "nms",
    .summary = "sorts rows of a score and a box, and drops those that overlap a better one",
    .options = options,
    .state_size = sizeof(Nms),
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
