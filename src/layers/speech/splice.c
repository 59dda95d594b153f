/* Puts neighbouring frames side by side. The last two axes are frames and features, as in Kaldi. */
#include "layers/shapes/moving.h"

typedef struct {
    Numbers context;
    int const_component_dim;
    int64_t offsets[MAX_NUMBERS]; /* the context, read */
} Splice;

static const Option options[] = {
    NUMBERS_OPTION(Splice, context, .required = true, .min = -INT32_MAX,
                   .help = "the frames to join, as rising offsets such as -3,0,3"),
    INT_OPTION(Splice, const_component_dim,
               .help = "how many last features, such as a speaker's, are taken only once"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Splice *self = layer->state;
    int count = self->context.count, constant = self->const_component_dim;
    if (!layer_check_rank(layer, setup, 3, MAX_RANK, "frames x features") ||
        !layer_read_list(layer, setup, "context", &self->context, count, self->offsets))
        return false;
    for (int item = 1; item < count; item++)
        if (self->offsets[item] <= self->offsets[item - 1])
            return FAIL_AT(setup->error, layer_place(layer, "context"),
                           "context= must rise from each number to the next");
    View sizes = view_of(layer->shape);
    int64_t *frames = &sizes.sizes[sizes.rank - 2], *features = frames + 1,
            reach = self->offsets[count - 1] - self->offsets[0];
    if (constant >= *features)
        return FAIL_AT(setup->error, layer_place(layer, "const_component_dim"),
                       "const_component_dim=%d must be below the %d features", constant, (int)*features);
    if (reach >= *frames)
        return FAIL_AT(setup->error, layer_place(layer, "context"),
                       "this context is longer than the %d frames; add a [pad_context] before it",
                       (int)*frames);
    *frames -= reach;
    *features = count * (*features - constant) + constant;
    return layer_take_sizes(layer, setup, sizes);
}

/* Takes `features` of the frames from `first_frame` on to the output's features from `place` on. */
static Move frames_move(const Layer *layer, int64_t first_frame, Range features, int64_t place) {
    int last = layer->shape.rank - 1;
    Move move = {view_narrow(view_of(layer->inputs[0]->shape), last, features.first, features.count, 1),
                 view_narrow(view_of(layer->shape), last, place, features.count, 1)};
    move.taken[last - 1] = (Cut){first_frame, layer->shape.sizes[last - 1], 1};
    return move;
}

static void run(const Layer *layer, const Call *call) {
    const Splice *self = layer->state;
    int count = self->context.count, constant = self->const_component_dim;
    int64_t varying = layer->inputs[0]->shape.sizes[layer->shape.rank - 1] - constant;
    for (int item = 0; item < count; item++) {
        Move move =
            frames_move(layer, self->offsets[item] - self->offsets[0], (Range){0, varying}, item * varying);
        move.again = item > 0;
        move_values(call, &move);
    }
    Move rest = frames_move(layer, 0, (Range){varying, constant}, count * varying);
    move_values(call, &rest);
}

const LayerType splice_layer = {
    .name = "splice",
    .summary = "joins each frame of a sequence with its neighbours",
    .options = options,
    .state_size = sizeof(Splice),
    .setup = setup,
    MOVES_WITH(run),
};
