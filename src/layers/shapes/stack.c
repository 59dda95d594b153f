/* Joins tensors of equal sizes along a new axis. */
#include "layers/shapes/moving.h"

typedef struct {
    const char *from;
    int axis;
    int new_axis; /* counted from 0 */
} Stack;

static const Option options[] = {
    TEXT_OPTION(Stack, from, .help = "the layers that follow the input"),
    INT_OPTION(Stack, axis, .fallback = 1, .min = -MAX_RANK, .help = "the new axis's place in the result"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Stack *self = layer->state;
    Shape first = layer->shape;
    if (!layer_add_inputs(layer, setup, "from", 0, MAX_INPUTS) ||
        !layer_read_axis(layer, setup, "axis", self->axis, first.rank + 1, &self->new_axis))
        return false;
    for (int index = 1; index < layer->input_count; index++) {
        const Layer *input = layer->inputs[index];
        if (!shape_same_sizes(input->shape, first))
            return FAIL_AT(setup->error, layer_place(layer, "from"),
                           "cannot stack %s (a batch of %d x %s) on a batch of %d x %s; [route] joins "
                           "unequal sizes",
                           layer_text(input).text, shape_batch(input->shape), shape_text(input->shape).text,
                           shape_batch(first), shape_text(first).text);
    }
    return layer_take_sizes(layer, setup, view_insert(view_of(first), self->new_axis, layer->input_count));
}

static void run(const Layer *layer, const Call *call) {
    const Stack *self = layer->state;
    for (int index = 0; index < layer->input_count; index++)
        move_values(call, &(Move){view_of(layer->inputs[index]->shape),
                                  view_select(view_of(layer->shape), self->new_axis, index), .input = index});
}

const LayerType stack_layer = {
    .name = "stack",
    .summary = "joins layers of equal sizes along a new axis",
    .options = options,
    .state_size = sizeof(Stack),
    .setup = setup,
    MOVES_WITH(run),
};
