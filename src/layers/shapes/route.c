/* Brings earlier layers' outputs forward, joined along an axis. */
#include "layers/copying.h"
#include "layers/shapes/moving.h"

typedef struct {
    const char *layers;
    int axis, groups, group_id;
    int joined; /* the axis, counted from 0 */
} Route;

static const Option options[] = {
    TEXT_OPTION(Route, layers, .required = true,
                .help = "the layers to join: names, indices, or negative numbers that count back from here"),
    INT_OPTION(Route, axis, .fallback = 1, .min = -MAX_RANK,
               .help = "the axis to join along; on any other, a batch of 1 is repeated to fit"),
    INT_OPTION(Route, groups, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "splits that axis of each one into this many equal blocks"),
    INT_OPTION(Route, group_id, .max = MAX_CHANNELS, .help = "which block to take, from 0"),
    END_OPTIONS,
};

/* As in darknet, a connected layer's output can join images of one pixel. */
static bool arrange_inputs(Layer *layer, const Setup *setup) {
    bool mixed = false;
    for (int index = 1; index < layer->input_count; index++)
        mixed |= layer->inputs[index]->shape.rank != layer->inputs[0]->shape.rank;
    for (int index = 0; mixed && index < layer->input_count; index++)
        layer_arrange_input(layer, setup, index, true);
    Route *self = layer->state;
    return layer_read_axis(layer, setup, "axis", self->axis, layer->inputs[0]->shape.rank, &self->joined);
}

static bool sizes_agree(Shape one, Shape other, int joined) {
    if (one.rank != other.rank)
        return joined == 1 && shape_is_image(one) && shape_is_image(other) &&
               shape_rows(one) == shape_batch(one) && shape_rows(other) == shape_batch(other) &&
               shape_batch(one) == shape_batch(other);
    bool agree = true;
    for (int axis = 1; axis < one.rank; axis++)
        agree &= axis == joined || one.sizes[axis] == other.sizes[axis];
    return agree;
}

static bool check_input(const Layer *layer, const Layer *input, int64_t batch, Error *error) {
    const Route *self = layer->state;
    const Layer *first = layer->inputs[0];
    if (self->joined != 0 && shape_batch(input->shape) != batch && shape_batch(input->shape) != 1)
        return FAIL_AT(error, layer_place(layer, "layers"),
                       "cannot join %s to the others, as their batches differ: %d and %d",
                       layer_text(input).text, shape_batch(input->shape), (int)batch);
    if (!sizes_agree(first->shape, input->shape, self->joined))
        return FAIL_AT(error, layer_place(layer, "layers"),
                       "cannot join %s (%s) and %s (%s), whose sizes differ off axis %d; %s",
                       layer_text(first).text, shape_text(first->shape).text, layer_text(input).text,
                       shape_text(input->shape).text, self->joined,
                       first->shape.rank == 4 ? "choose a width and height that the net's strides divide"
                                              : "choose another axis=");
    if (input->shape.sizes[self->joined] % self->groups != 0)
        return FAIL_AT(error, layer_place(layer, "groups"),
                       "groups=%d does not divide %d, the size of %s on axis %d", self->groups,
                       input->shape.sizes[self->joined], layer_text(input).text, self->joined);
    return true;
}

/* Whether the joined axis is the last in this tensor's memory, and it has all the output's rows. */
static bool joins_channels(const Layer *layer, Shape shape) {
    const Route *self = layer->state;
    return self->joined == (shape.channels_last ? 1 : shape.rank - 1) &&
           shape_rows(shape) == shape_rows(layer->shape);
}

static bool setup(Layer *layer, const Setup *setup) {
    const Route *self = layer->state;
    if (self->group_id >= self->groups)
        return FAIL_AT(setup->error, layer_place(layer, "group_id"), "group_id=%d must be below groups=%d",
                       self->group_id, self->groups);
    if (!layer_add_inputs(layer, setup, "layers", 1, MAX_INPUTS))
        return false;
    layer->shape = layer->inputs[0]->shape;
    layer->is_identity = layer->input_count == 1 && self->groups == 1;
    if (layer->is_identity)
        return true;
    if (!arrange_inputs(layer, setup))
        return false;
    View sizes = view_of(layer->shape);
    for (int index = 1; index < layer->input_count; index++)
        sizes.sizes[0] = MAX(sizes.sizes[0], shape_batch(layer->inputs[index]->shape));
    sizes.sizes[self->joined] = 0;
    for (int index = 0; index < layer->input_count; index++) {
        if (!check_input(layer, layer->inputs[index], sizes.sizes[0], setup->error))
            return false;
        sizes.sizes[self->joined] += layer->inputs[index]->shape.sizes[self->joined] / self->groups;
    }
    if (!layer_take_sizes(layer, setup, sizes))
        return false;
    layer->streams = true;
    for (int index = 0; index < layer->input_count; index++)
        layer->streams &= joins_channels(layer, layer->inputs[index]->shape);
    return true;
}

/* Along the channels, the neighbouring layers' element-wise work can be done on the way. */
static void stream_block(const Layer *layer, const Call *call, int index, Range place) {
    const Route *self = layer->state;
    int64_t rows = shape_rows(layer->shape);
    int block = (int)place.count;
    if (!is_backward(call))
        copy_channels(call, call->inputs[index], self->group_id * block, call->output, (int)place.first, rows,
                      block);
    Sink gradient = call->input_gradients[index];
    for (int group = 0; group < self->groups && gradient.data; group++)
        copy_channels(call, group == self->group_id ? call->output_gradient : (Source){}, (int)place.first,
                      gradient, group * block, rows, block);
}

static void move_block(const Layer *layer, const Call *call, int index, Range place) {
    const Route *self = layer->state;
    Move move = {view_of(layer->inputs[index]->shape),
                 view_narrow(view_of(layer->shape), self->joined, place.first, place.count, 1),
                 .input = index};
    move.taken[self->joined] = (Cut){self->group_id * place.count, place.count, 1};
    int64_t repeats = self->joined == 0 ? 1 : move.to.sizes[0] / move.from.sizes[0];
    move.to.sizes[0] /= repeats;
    for (int64_t repeat = 0; repeat < repeats; repeat++, move.to.offset += move.to.strides[0]) {
        move.again = repeat > 0;
        move_values(call, &move);
    }
}

static void run(const Layer *layer, const Call *call) {
    const Route *self = layer->state;
    Range place = {};
    for (int index = 0; index < layer->input_count; index++) {
        place = (Range){range_end(place), layer->inputs[index]->shape.sizes[self->joined] / self->groups};
        (layer->streams ? stream_block : move_block)(layer, call, index, place);
    }
}

const LayerType route_layer = {
    .name = "route",
    .summary = "brings earlier layers' outputs forward, joined along the channels or another axis",
    .options = options,
    .state_size = sizeof(Route),
    .ignores_previous = true,
    .setup = setup,
    MOVES_WITH(run),
};
