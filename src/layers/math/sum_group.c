/* Sums consecutive runs of the last axis, which may differ in length. */
#include "layers/math/listed.h"

#include <math.h>

typedef struct {
    Numbers sizes;
    const char *from;
} SumGroup;

static const Option options[] = {
    NUMBERS_OPTION(SumGroup, sizes, .min = 1, .help = "the runs' lengths, which add up to the last axis"),
    TEXT_OPTION(SumGroup, from,
                .help = "in place of sizes, a layer that gives them; runs stop at the end of the axis"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const SumGroup *self = layer->state;
    int *last = &layer->shape.sizes[layer->shape.rank - 1];
    double total = 0;
    bool whole = true;
    for (int item = 0; item < self->sizes.count; item++) {
        total += self->sizes.items[item];
        whole &= self->sizes.items[item] == floor(self->sizes.items[item]);
    }
    if (self->sizes.count > 0 && (total != *last || !whole))
        return FAIL_AT(setup->error, layer_place(layer, "sizes"),
                       "sizes= adds up to %g, and needs whole numbers that add up to the last axis, %d",
                       total, *last);
    layer->flops = (double)shape_count(layer->shape);
    layer_arrange_input(layer, setup, 0, false);
    layer->shape.channels_last = false;
    layer->backward_needs_inputs = self->sizes.count == 0;
    return layer_take_list(layer, setup, "sizes", &self->sizes, last);
}

static void fill_table(const Layer *layer, void *table) {
    fill_with_list(&((const SumGroup *)layer->state)->sizes, table);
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
