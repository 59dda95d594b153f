/* Sums consecutive runs of the last axis, which may differ in length. */
#include "layers/long_lists.h"

#include <math.h>

typedef struct {
    const char *sizes, *from;
} SumGroup;

static const Option options[] = {
    TEXT_OPTION(SumGroup, sizes, .help = "the runs' lengths, such as 2,5,1, which add up to the last axis"),
    TEXT_OPTION(SumGroup, from,
                .help = "in place of sizes, a layer that gives them; runs stop at the end of the axis"),
    END_OPTIONS,
};

static bool check_sizes(const Layer *layer, const Setup *setup, LongList sizes) {
    double total = 0;
    bool whole = true;
    for (const double *size = sizes.items; size < sizes.items + sizes.count; size++) {
        total += *size;
        whole &= *size >= 1 && *size == floor(*size);
    }
    int features = shape_channels(layer->shape);
    return (whole && total == features) ||
           FAIL_AT(setup->error, layer_place(layer, "sizes"),
                   "sizes= adds up to %g, and needs positive whole numbers that add up to the last axis, %d",
                   total, features);
}

static bool setup(Layer *layer, const Setup *setup) {
    const SumGroup *self = layer->state;
    layer->flops = (double)shape_count(layer->shape);
    layer_arrange_input(layer, setup, 0, false);
    layer->shape.channels_last = false;
    layer->backward_needs_inputs = !self->sizes;
    return layer_take_list(layer, setup, "sizes", check_sizes, &layer->shape.sizes[layer->shape.rank - 1]);
}

static void fill_table(const Layer *layer, void *table) {
    fill_with_list(layer, "sizes", table);
}

static RunSums job_of(const Layer *layer, const Call *call, const float *from, float *to) {
    return (RunSums){shape_rows(layer->shape),
                     shape_channels(layer->inputs[0]->shape),
                     shape_channels(layer->shape),
                     list_values(layer, call),
                     from,
                     to};
}

static void forward(const Layer *layer, const Call *call) {
    RunSums job = job_of(layer, call, call->inputs[0].data, call->output.data);
    call->backend->sum_runs(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    RunSums job = job_of(layer, call, call->output_gradient.data, call->input_gradients[0].data);
    call->backend->spread_runs(call->device, &job);
}

const LayerType sum_group_layer = {
    .name = "sum_group",
    .summary = "sums consecutive runs of the last axis, as in Kaldi",
    .options = options,
    .state_size = sizeof(SumGroup),
    .setup = setup,
    .fill_table = fill_table,
    .forward = forward,
    .backward = backward,
};
