/* Checks the shapes that a layer reads, and gives it its own. */
#include "layers/layer.h"

bool layer_refuse_input(const Layer *layer, const Setup *setup, int index, const char *wanted) {
    const Layer *input = layer->inputs[index];
    return FAIL_AT(setup->error, layer->section->place, "[%s] takes %s, but %s gives %s; %sreshape it first",
                   layer->type->name, wanted, layer_text(input).text, shape_text(input->shape).text,
                   input->index < 0 ? "set shape= in [net], or " : "");
}

bool layer_check_rank(const Layer *layer, const Setup *setup, int least, int most, const char *wanted) {
    int rank = layer->inputs[0]->shape.rank;
    return (rank >= least && rank <= most) || layer_refuse_input(layer, setup, 0, wanted);
}

bool layer_check_image(const Layer *layer, const Setup *setup, int index) {
    return layer->inputs[index]->shape.rank == 4 ||
           layer_refuse_input(layer, setup, index, "channels x height x width");
}

bool layer_take_image(Layer *layer, const Setup *setup, int index) {
    layer_arrange_input(layer, setup, index, true);
    return shape_is_image(layer->inputs[index]->shape) || layer_check_image(layer, setup, index);
}

bool layer_check_size(const Layer *layer, Error *error) {
    double count = 1;
    for (int axis = 0; axis < layer->shape.rank; axis++)
        count *= fmax(layer->shape.sizes[axis], 0);
    if (count == 0)
        return FAIL_AT(error, layer->section->place, "[%s] would give no values at all: a batch of %d x %s%s",
                       layer->section->type, shape_batch(layer->shape), shape_text(layer->shape).text,
                       shape_batch(layer->shape) == 0 ? "; " SINGLE_SAMPLE_RULE : "");
    if (count > MAX_TENSOR_VALUES || shape_height(layer->shape) > MAX_SIDE ||
        shape_width(layer->shape) > MAX_SIDE)
        return FAIL_AT(error, layer->section->place,
                       "[%s] would give a batch of %d x %s, past the limit of %d values or %d on a side; "
                       "use a smaller batch or input, or more subdivisions",
                       layer->section->type, shape_batch(layer->shape), shape_text(layer->shape).text,
                       MAX_TENSOR_VALUES, MAX_SIDE);
    return true;
}

bool layer_take_sizes(Layer *layer, const Setup *setup, View sizes) {
    if (sizes.rank > MAX_RANK)
        return FAIL_AT(
            setup->error, layer->section->place,
            "[%s] would give %d axes with the batch, and the limit is %d; merge some with [reshape]",
            layer->section->type, sizes.rank, MAX_RANK);
    if (sizes.rank == 0)
        return FAIL_AT(setup->error, layer->section->place, "[%s] would leave no axis at all; keep the batch",
                       layer->section->type);
    int narrow[MAX_RANK] = {};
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

void layer_reshape(Layer *layer, const Setup *setup, Shape shape) {
    Shape input = layer->inputs[0]->shape;
    layer->shape = shape_derived(input, shape.rank, shape.sizes);
    if (!shape_same_order(input, layer->shape)) {
        layer_arrange_input(layer, setup, 0, false);
        layer->shape.channels_last = false;
    }
    layer->is_identity = true;
}
