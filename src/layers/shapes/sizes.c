#include "layers/shapes/sizes.h"

bool layer_take_sizes(Layer *layer, const Setup *setup, View sizes) {
    if (sizes.rank > MAX_RANK)
        return FAIL_AT(
            setup->error, layer->section->place,
            "[%s] would give %d axes with the batch, and the limit is %d; merge some with [reshape]",
            layer->section->type, sizes.rank, MAX_RANK);
    int narrow[MAX_RANK] = {0};
    for (int axis = 0; axis < sizes.rank; axis++) {
        if (sizes.sizes[axis] > MAX_TENSOR_VALUES)
            return FAIL_AT(setup->error, layer->section->place,
                           "[%s] would give axis %d a size of %.3g, past the limit of %d values",
                           layer->section->type, axis, (double)sizes.sizes[axis], MAX_TENSOR_VALUES);
        narrow[axis] = (int)MAX(sizes.sizes[axis], 0);
    }
    layer->shape = shape_derived(layer->inputs[0]->shape, sizes.rank, narrow);
    return layer_check_size(layer, setup->error);
}

bool layer_read_list(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int count,
                     int64_t *items) {
    if (given->count > 1 && given->count != count)
        return FAIL_AT(setup->error, layer_place(layer, key), "%s= has %d numbers; give %d%s", key,
                       given->count, count, count > 1 ? ", or one for all" : "");
    for (int index = 0; index < count && given->count > 0; index++) {
        double item = given->items[MIN(index, given->count - 1)];
        if (item != floor(item) || fabs(item) > INT32_MAX)
            return FAIL_AT(setup->error, layer_place(layer, key),
                           "%s= has %g, and takes only whole numbers up to %d", key, item, INT32_MAX);
        items[index] = (int64_t)item;
    }
    return true;
}

bool layer_add_constant_input(Layer *layer, const Setup *setup) {
    layer->constant_inputs[1] = true;
    return layer_add_inputs(layer, setup, "from") &&
           (layer->input_count == 2 ||
            FAIL_AT(setup->error, layer_place(layer, "from"), "from= takes one layer here"));
}

bool layer_check_rank(const Layer *layer, const Setup *setup, int least, int most) {
    const Layer *input = layer->inputs[0];
    int rank = input->shape.rank;
    return (rank >= least && rank <= most) ||
           FAIL_AT(setup->error, layer->section->place,
                   "[%s] takes %s%d axes with the batch, but layer %d gives %d; reshape it first",
                   layer->section->type,
                   least == most  ? ""
                   : rank < least ? "at least "
                                  : "at most ",
                   rank < least ? least : most, input->index, rank);
}
