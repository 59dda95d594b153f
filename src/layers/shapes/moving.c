#include "layers/shapes/moving.h"

#include "layers/copying.h"

#include <stdlib.h>

static View cut_view(View view, const Cut *cuts) {
    for (int axis = 0; axis < view.rank; axis++)
        if (cuts[axis].step != 0)
            view = view_narrow(view, axis, cuts[axis].first, cuts[axis].count, cuts[axis].step);
    return view;
}

/* On each axis in turn: what lies before the cut, after it, and between its positions. */
static void fill_around(const Call *call, float value, float *to, View view, const Cut *cuts) {
    for (int axis = 0; axis < view.rank; axis++) {
        Cut cut = cuts[axis];
        if (cut.step == 0)
            continue;
        int64_t gaps = MAX(cut.count - 1, 0), step = llabs(cut.step);
        int64_t first = MIN(cut.first, cut.first + gaps * cut.step),
                end = first + gaps * step + (cut.count > 0);
        View between = view_insert(view_narrow(view, axis, first + 1, gaps, step), axis, step - 1);
        between.strides[axis] = view.strides[axis];
        fill_view(call, value, to, view_narrow(view, axis, 0, first, 1));
        fill_view(call, value, to, view_narrow(view, axis, end, view.sizes[axis] - end, 1));
        fill_view(call, value, to, between);
        view = view_narrow(view, axis, cut.first, cut.count, cut.step);
    }
}

void move_values(const Call *call, const Move *move) {
    View from = cut_view(move->from, move->taken), to = cut_view(move->to, move->placed);
    float *gradient = call->input_gradients[move->input].data;
    if (!is_backward(call)) {
        fill_around(call, move->fill, call->output.data, move->to, move->placed);
        copy_view(call, call->inputs[move->input].data, from, call->output.data, to);
    } else if (gradient && move->again) {
        add_view(call, call->output_gradient.data, to, gradient, from);
    } else if (gradient) {
        fill_around(call, 0, gradient, move->from, move->taken);
        copy_view(call, call->output_gradient.data, to, gradient, from);
    }
}

bool moving_setup(Layer *layer) {
    const Move *move = layer->state;
    View from = cut_view(move->from, move->taken), to = cut_view(move->to, move->placed);
    layer->is_identity = view_count(from) == shape_count(layer->inputs[0]->shape) &&
                         view_count(to) == shape_count(layer->shape) && views_coincide(from, to);
    return true;
}

void moving_run(const Layer *layer, const Call *call) {
    move_values(call, layer->state);
}

bool moving_show(Layer *layer, const Setup *setup, View from) {
    Move *move = layer->state;
    move->from = from;
    from = cut_view(from, move->taken);
    if (!layer_take_sizes(layer, setup, from))
        return false;
    Shape other = layer->shape;
    other.channels_last = other.rank == 4 && !other.channels_last;
    if (!views_coincide(from, view_of(layer->shape)) && views_coincide(from, view_of(other)))
        layer->shape = other; /* the other layout saves the copy */
    move->to = view_of(layer->shape);
    return moving_setup(layer);
}
