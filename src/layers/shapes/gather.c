/* Picks positions of an axis by index, as ONNX's Gather does. */
#include "layers/long_lists.h"

typedef struct {
    const char *from, *indices;
    int axis;
    bool per_sample;
    Gather job;
} Gathering;

static const Option options[] = {
    TEXT_OPTION(Gathering, from,
                .help = "the layer with the indices, whose axes take the place of `axis`; a fraction mixes "
                        "two neighbours"),
    TEXT_OPTION(Gathering, indices, .help = "fixed indices, such as 3,0,-1, in place of from"),
    INT_OPTION(Gathering, axis, .min = -MAX_RANK, .help = "the axis to pick from"),
    FLAG_OPTION(Gathering, per_sample,
                .help = "each sample's indices pick from that sample alone, so their axis 0 is not repeated"),
    END_OPTIONS,
};

static bool check_indices(const Layer *layer, const Setup *setup, LongList indices) {
    int axis = ((const Gathering *)layer->state)->axis;
    int size = layer->shape.sizes[axis < 0 ? axis + layer->shape.rank : axis];
    for (const double *index = indices.items; index < indices.items + indices.count; index++)
        if (*index < -size || *index >= size)
            return FAIL_AT(setup->error, layer_place(layer, "indices"),
                           "indices= has %g, which is outside axis %d; use %d to %d, or another axis=",
                           *index, axis, -size, size - 1);
    return true;
}

/* Gives the axes that the indices add to the result. */
static bool take_indices(Layer *layer, const Setup *setup, int axis, View *added) {
    const Gathering *self = layer->state;
    if (!self->from == !self->indices)
        return FAIL_AT(setup->error, layer->section->place, "[gather] needs either from= or indices=");
    if (!layer_keep_list(layer, setup, "indices", check_indices))
        return false;
    *added = (View){1, {(int64_t)(layer->table_bytes / sizeof(float))}};
    if (self->from) {
        if (!layer_add_constant_input(layer, setup))
            return false;
        layer_arrange_input(layer, setup, 1, false);
        *added = view_of(layer->inputs[1]->shape);
    }
    if (!self->per_sample)
        return true;
    if (!self->from || axis == 0 || added->sizes[0] != shape_batch(layer->shape))
        return FAIL_AT(setup->error, layer_place(layer, "per_sample"),
                       "per_sample needs an axis= other than 0, and a from= with the input's batch, %d",
                       shape_batch(layer->shape));
    *added = view_select(*added, 0, 0);
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    Gathering *self = layer->state;
    int axis = 0;
    View added;
    if (!layer_read_axis(layer, setup, "axis", self->axis, layer->shape.rank, &axis) ||
        !take_indices(layer, setup, axis, &added))
        return false;
    if (added.rank != 1) /* one axis for another works in either layout */
        layer_arrange_input(layer, setup, 0, false);
    View table = view_of(layer->inputs[0]->shape), sizes = view_select(table, axis, 0);
    for (int index = 0; index < added.rank && sizes.rank <= MAX_RANK; index++)
        sizes = view_insert(sizes, axis + index, added.sizes[index]);
    sizes.rank = table.rank - 1 + added.rank;
    int64_t blocks = view_count(table) / table.sizes[axis] / table.strides[axis];
    self->job = (Gather){blocks,
                         table.sizes[axis],
                         view_count(added),
                         table.strides[axis],
                         self->per_sample ? blocks / table.sizes[0] : blocks,
                         .wraps = true};
    layer->workspace_bytes = setup->device->backend->scatter_bytes(setup->device, &self->job);
    layer->backward_needs_inputs = self->from != nullptr;
    return layer_take_sizes(layer, setup, sizes);
}

static void fill_table(const Layer *layer, void *table) {
    fill_with_list(layer, "indices", table);
}

static Gather job_for(const Layer *layer, const Call *call, const float *from, float *to) {
    const Gathering *self = layer->state;
    Gather job = self->job;
    job.indices = list_values(layer, call);
    job.from = from;
    job.to = to;
    job.workspace = call->workspace;
    return job;
}

static void forward(const Layer *layer, const Call *call) {
    Gather job = job_for(layer, call, call->inputs[0].data, call->output.data);
    call->backend->gather(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Gather job = job_for(layer, call, call->output_gradient.data, call->input_gradients[0].data);
    call->backend->scatter(call->device, &job);
}

const LayerType gather_layer = {
    .name = "gather",
    .summary = "picks positions of an axis by index",
    .options = options,
    .state_size = sizeof(Gathering),
    .setup = setup,
    .fill_table = fill_table,
    .forward = forward,
    .backward = backward,
};
