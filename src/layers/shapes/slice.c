/* Keeps a part of a tensor, as Python's start:end:step does. */
#include "layers/shapes/moving.h"

#include <stdlib.h>

typedef struct {
    Move move;
    Numbers axes, start, end, step;
} Slice;

static const Option options[] = {
    NUMBERS_OPTION(Slice, axes, .min = -MAX_RANK, .fallback_help = "-1",
                   .help = "the axes to cut; each key below has a number for each, or one for all"),
    NUMBERS_OPTION(Slice, start, .min = -INT32_MAX, .fallback_help = "the very first",
                   .help = "the first position to keep; a negative one counts from the end"),
    NUMBERS_OPTION(Slice, end, .min = -INT32_MAX, .fallback_help = "past the last",
                   .help = "the position to stop before; one outside the axis means its edge"),
    NUMBERS_OPTION(Slice, step, .min = -INT32_MAX, .fallback_help = "1",
                   .help = "from one position to the next; a negative one goes backwards"),
    END_OPTIONS,
};

/* Going backwards, the edges are -1 and size - 1. */
static int64_t bound(int64_t given, int64_t size, bool backwards) {
    return CLAMP(given < 0 ? given + size : given, -backwards, size - backwards);
}

static Cut cut_of(int64_t size, int64_t start, int64_t end, int64_t step) {
    int64_t first = bound(start, size, step < 0), stop = bound(end, size, step < 0);
    return (Cut){first, divide_up(MAX(step < 0 ? first - stop : stop - first, 0), llabs(step)), step};
}

static bool setup(Layer *layer, const Setup *setup) {
    Slice *self = layer->state;
    int count = MAX(self->axes.count, 1), axes[MAX_RANK] = {layer->shape.rank - 1};
    int64_t starts[MAX_RANK], ends[MAX_RANK], steps[MAX_RANK] = {1, 1, 1, 1, 1, 1};
    if (!layer_read_axes(layer, setup, "axes", &self->axes, layer->shape.rank, axes) ||
        !layer_read_list(layer, setup, "step", &self->step, count, steps))
        return false;
    for (int item = 0; item < count; item++) {
        if (steps[item] == 0)
            return FAIL_AT(setup->error, layer_place(layer, "step"),
                           "step= cannot be 0; 1 keeps every position");
        ends[item] = steps[item] > 0 ? UINT32_MAX : -(int64_t)UINT32_MAX;
        starts[item] = -ends[item];
    }
    if (!layer_read_list(layer, setup, "start", &self->start, count, starts) ||
        !layer_read_list(layer, setup, "end", &self->end, count, ends))
        return false;
    self->move = (Move){};
    for (int item = 0; item < count; item++)
        self->move.taken[axes[item]] =
            cut_of(layer->shape.sizes[axes[item]], starts[item], ends[item], steps[item]);
    return moving_show(layer, setup, view_of(layer->shape));
}

const LayerType slice_layer = {
    .name = "slice",
    .summary = "keeps a range of positions on some axes",
    .options = options,
    .state_size = sizeof(Slice),
    .setup = setup,
    MOVES_WITH(moving_run),
};
