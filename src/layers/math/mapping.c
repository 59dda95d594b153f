#include "layers/math/mapping.h"

bool layer_broadcast_inputs(Layer *layer, const Setup *setup, int least, int most) {
    if (!layer_add_inputs(layer, setup, "from", least, most))
        return false;
    Shape largest = layer->shape;
    for (int index = 1; index < layer->input_count; index++) {
        Shape input = layer->inputs[index]->shape, so_far = layer->shape;
        if (!shape_broadcast(so_far, input, &layer->shape))
            return FAIL_AT(setup->error, layer_place(layer, "from"),
                           "%s (a batch of %d x %s) does not go with a batch of %d x %s; counted from the "
                           "last axis, sizes must be equal or 1",
                           layer_text(layer->inputs[index]).text, shape_batch(input), shape_text(input).text,
                           shape_batch(so_far), shape_text(so_far).text);
        if (input.rank > largest.rank ||
            (input.rank == largest.rank && shape_sample_count(input) > shape_sample_count(largest)))
            largest = input;
    }
    layer->shape.channels_last = largest.channels_last;
    return layer_check_size(layer, setup->error);
}

Map *layer_start_map(Layer *layer, Formula formula, int inputs) {
    Map *job = layer->state;
    *job = (Map){formula, .view = view_of(layer->shape)};
    for (int index = 0; index < inputs; index++)
        job->inputs[index].view = view_of(layer->inputs[index]->shape);
    layer->flops = (double)shape_count(layer->shape);
    return job;
}

View view_along(Shape shape, int axis) {
    View view = {1, {shape.sizes[axis]}, {1}};
    while (view.rank < shape.rank - axis)
        view = view_insert(view, 1, 1);
    return view;
}

Map bound_map(const Layer *layer, const Call *call) {
    Map job = *(const Map *)layer->state;
    int input = 0;
    for (MapOperand *operand = job.inputs; operand < job.inputs + MAP_INPUTS; operand++) {
        if (operand->view.rank == 0)
            continue;
        if (input < layer->input_count) {
            operand->data = call->inputs[input].data;
            operand->gradient = call->input_gradients[input++].data;
        } else {
            *operand = (MapOperand){call->parameters->values, operand->view,
                                    .gradient = call->parameters->gradient, .accumulate = call->accumulate};
        }
    }
    job.output = call->output.data;
    job.output_gradient = call->output_gradient.data;
    return job;
}

void mapping_forward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    run_map(call, &job);
}

void mapping_backward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    run_map_backward(call, &job);
}

void fill_with_indices(const Layer *layer, void *table) {
    for (size_t index = 0; index < layer->table_bytes / sizeof(float); index++)
        ((float *)table)[index] = (float)index;
}
