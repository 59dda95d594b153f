/* Pools the part of a map that lies under each box to one size. */
#include "layers/layer.h"

typedef struct {
    const char *from;
    Numbers size;
    RoiAlign job;
} Regions;

static const Option options[] = {
    TEXT_OPTION(Regions, from, .required = true,
                .help = "one box for each sample, or a list of them: left, top, width and height as "
                        "fractions of the map"),
    NUMBERS_OPTION(Regions, size, .required = true, .min = 1, .max = MAX_SIDE,
                   .help = "the height and width of each box's result, or one number for both"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Regions *self = layer->state;
    int64_t bins[2] = {};
    if (!layer_check_image(layer, setup, 0) || !layer_add_constant_input(layer, setup) ||
        !layer_read_list(layer, setup, "size", &self->size, 2, bins))
        return false;
    Shape map = layer->shape, boxes = layer->inputs[1]->shape;
    if (boxes.rank < 2 || boxes.rank > 3 || shape_channels(boxes) != BOX_FIELDS)
        return layer_refuse_input(layer, setup, 1, "boxes of the shape 4 or Kx4");
    int64_t group = shape_sample_count(boxes) / BOX_FIELDS,
            outputs = MAX(shape_batch(map), shape_batch(boxes)) * group;
    if (!layer_take_sizes(layer, setup, (View){4, {outputs, shape_channels(map), bins[0], bins[1]}}))
        return false;
    self->job = (RoiAlign){
        .maps = shape_batch(map),
        .height = shape_height(map),
        .width = shape_width(map),
        .channels = shape_channels(map),
        .outputs = (int)outputs,
        .bin_rows = (int)bins[0],
        .bin_columns = (int)bins[1],
        .box_count = (int)shape_rows(boxes),
        .group = (int)group,
    };
    return true;
}

static RoiAlign job_for(const Layer *layer, const Call *call, const float *from, float *to) {
    RoiAlign job = ((const Regions *)layer->state)->job;
    job.boxes = call->inputs[1].data;
    job.from = from;
    job.to = to;
    return job;
}

static void forward(const Layer *layer, const Call *call) {
    RoiAlign job = job_for(layer, call, call->inputs[0].data, call->output.data);
    call->backend->roi_align(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    RoiAlign job = job_for(layer, call, call->output_gradient.data, call->input_gradients[0].data);
    call->backend->roi_align_backward(call->device, &job);
}

const LayerType roi_align_layer = {
    .name = "roi_align",
    .summary = "pools the part of a map under each box to one size",
    .options = options,
    .state_size = sizeof(Regions),
    .takes_image = true,
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
