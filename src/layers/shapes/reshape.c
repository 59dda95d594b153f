/* The same values under other sizes. */
#include "layers/layer.h"

typedef struct {
    Numbers shape, squeeze, unsqueeze;
    int batch;
} Reshape;

static const Option options[] = {
    NUMBERS_OPTION(Reshape, shape, .min = -1,
                   .help = "one sample's new sizes; 0 keeps that axis's size, and one -1 takes what is left"),
    INT_OPTION(Reshape, batch, .min = -1, .help = "with shape, the same for axis 0"),
    NUMBERS_OPTION(Reshape, squeeze, .min = -MAX_RANK, .help = "axes of size 1 to remove, in place of shape"),
    NUMBERS_OPTION(Reshape, unsqueeze, .min = -MAX_RANK,
                   .help = "axes of size 1 to add, by their places in the result, in place of shape"),
    END_OPTIONS,
};

static bool read_sizes(const Layer *layer, const Setup *setup, View *sizes) {
    const Reshape *self = layer->state;
    Shape input = layer->shape, wanted;
    if (!layer_read_shape(layer, setup, "shape", &self->shape, self->batch, &wanted))
        return false;
    int open = -1;
    double known = 1;
    for (int axis = 0; axis < wanted.rank; axis++) {
        int size = wanted.sizes[axis] == 0 && axis < input.rank ? input.sizes[axis] : wanted.sizes[axis];
        sizes->sizes[axis] = size;
        if (size < 0 && open < 0)
            open = axis;
        else
            known *= MAX(size, 0);
    }
    sizes->rank = wanted.rank;
    double left = known > 0 ? (double)shape_count(input) / known : 0;
    if (open < 0 ? left != 1 : left < 1 || left != floor(left))
        return FAIL_AT(
            setup->error, layer_place(layer, "shape"),
            "these sizes cannot hold a batch of %d x %s; they must multiply to the same, with at most one -1",
            shape_batch(input), shape_text(input).text);
    if (open >= 0)
        sizes->sizes[open] = (int64_t)left;
    return true;
}

static bool mark_axes(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int rank,
                      bool *marked) {
    int axes[MAX_RANK];
    if (rank > MAX_RANK)
        return FAIL_AT(setup->error, layer_place(layer, key),
                       "%s= would give %d axes with the batch, and the limit is %d", key, rank, MAX_RANK);
    if (!layer_read_axes(layer, setup, key, given, rank, axes))
        return false;
    for (int item = 0; item < given->count; item++)
        marked[axes[item]] = true;
    return true;
}

static bool remove_and_add_axes(const Layer *layer, const Setup *setup, View *sizes) {
    const Reshape *self = layer->state;
    bool removed[MAX_RANK] = {false}, added[MAX_RANK] = {false};
    if (!mark_axes(layer, setup, "squeeze", &self->squeeze, sizes->rank, removed))
        return false;
    for (int axis = sizes->rank - 1; axis >= 0; axis--) {
        if (removed[axis] && sizes->sizes[axis] != 1)
            return FAIL_AT(
                setup->error, layer_place(layer, "squeeze"),
                "axis %d has size %d, and only those of size 1 can be removed; [unstack] takes one position",
                axis, layer->shape.sizes[axis]);
        if (removed[axis])
            *sizes = view_select(*sizes, axis, 0);
    }
    if (!mark_axes(layer, setup, "unsqueeze", &self->unsqueeze, sizes->rank + self->unsqueeze.count, added))
        return false;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (added[axis])
            *sizes = view_insert(*sizes, axis, 1);
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    const Reshape *self = layer->state;
    bool by_sizes = self->shape.count > 0 || self->batch != 0;
    if (by_sizes == (self->squeeze.count + self->unsqueeze.count > 0))
        return FAIL_AT(setup->error, layer->section->place,
                       "[reshape] needs either shape=, or squeeze= or unsqueeze=");
    View sizes = view_of(layer->shape);
    if (!(by_sizes ? read_sizes : remove_and_add_axes)(layer, setup, &sizes) ||
        !layer_take_sizes(layer, setup, sizes))
        return false;
    layer_reshape(layer, setup, layer->shape);
    return true;
}

const LayerType reshape_layer = {
    .name = "reshape",
    .summary = "gives the same values other sizes",
    .options = options,
    .state_size = sizeof(Reshape),
    .setup = setup,
};
