/* Makes a sample of each phase of a grid of blocks, and back. A convolution between the two is dilated. */
#include "layers/shapes/moving.h"

#include <string.h>

typedef struct {
    Numbers stride, before, after;
    int64_t strides[2], starts[2], ends[2]; /* the same, read */
} Phases;

#define STRIDE_OPTION                                                             \
    NUMBERS_OPTION(Phases, stride, .required = true, .min = 1, .max = MAX_KERNEL, \
                   .help = "a block's height and width, or one number for both")

static const Option space_to_batch_options[] = {
    STRIDE_OPTION,
    NUMBERS_OPTION(Phases, before, .fallback_help = "0",
                   .help = "zeros to add first, at the top and the left"),
    NUMBERS_OPTION(Phases, after, .fallback_help = "as many as before",
                   .help = "those at the bottom and the right"),
    END_OPTIONS,
};

static const Option batch_to_space_options[] = {
    STRIDE_OPTION,
    NUMBERS_OPTION(Phases, before, .fallback_help = "0",
                   .help = "pixels to cut off last, at the top and the left"),
    NUMBERS_OPTION(Phases, after, .fallback_help = "as many as before",
                   .help = "those at the bottom and the right"),
    END_OPTIONS,
};

static bool read_phases(const Layer *layer, const Setup *setup) {
    Phases *self = layer->state;
    return layer_check_image(layer, setup, 0) &&
           layer_read_list(layer, setup, "stride", &self->stride, 2, self->strides) &&
           layer_read_list(layer, setup, "before", &self->before, 2, self->starts) &&
           layer_read_list(layer, setup, "after", self->after.count ? &self->after : &self->before, 2,
                           self->ends);
}

static bool set_up_space_to_batch(Layer *layer, const Setup *setup) {
    const Phases *self = layer->state;
    if (!read_phases(layer, setup))
        return false;
    View sizes = view_of(layer->shape);
    for (int side = 0; side < 2; side++) {
        int64_t padded = self->starts[side] + sizes.sizes[2 + side] + self->ends[side];
        if (padded % self->strides[side] != 0)
            return FAIL_AT(setup->error, layer_place(layer, "stride"),
                           "a stride of %d does not divide the padded %s, %.0f; change before= or after=",
                           (int)self->strides[side], side ? "width" : "height", (double)padded);
        sizes.sizes[0] *= self->strides[side];
        sizes.sizes[2 + side] = padded / self->strides[side];
    }
    return layer_take_sizes(layer, setup, sizes);
}

static bool set_up_batch_to_space(Layer *layer, const Setup *setup) {
    const Phases *self = layer->state;
    if (!read_phases(layer, setup))
        return false;
    View sizes = view_of(layer->shape);
    int phases = (int)(self->strides[0] * self->strides[1]);
    if (sizes.sizes[0] % phases != 0)
        return FAIL_AT(
            setup->error, layer_place(layer, "stride"),
            "this stride needs a multiple of %d on axis 0, as [space_to_batch] gives, but there are %d%s",
            phases, shape_batch(layer->shape), setup->batch == 1 ? "; " SINGLE_SAMPLE_RULE : "");
    sizes.sizes[0] /= phases;
    for (int side = 0; side < 2; side++)
        sizes.sizes[2 + side] =
            sizes.sizes[2 + side] * self->strides[side] - self->starts[side] - self->ends[side];
    return layer_take_sizes(layer, setup, sizes);
}

/* The pixels of one phase go to the part of their samples that is not padding. */
static Move phase_move(const Phases *self, Shape space, Shape batch, int64_t phase) {
    Move move = {view_of(space), view_narrow(view_of(batch), 0, phase * space.sizes[0], space.sizes[0], 1)};
    for (int side = 0; side < 2; side++) {
        int axis = 2 + side;
        int64_t stride = self->strides[side];
        int64_t origin = (side ? phase % stride : phase / self->strides[1]) - self->starts[side];
        int64_t first = divide_up(MAX(-origin, 0), stride),
                end = divide_up(space.sizes[axis] + MAX(-origin, -space.sizes[axis]), stride);
        move.from = view_narrow(move.from, axis, origin + first * stride, end - first, stride);
        move.placed[axis] = (Cut){first, end - first, 1};
    }
    return move;
}

static void run_space_to_batch(const Layer *layer, const Call *call) {
    const Phases *self = layer->state;
    for (int64_t phase = 0; phase < self->strides[0] * self->strides[1]; phase++) {
        Move move = phase_move(self, layer->inputs[0]->shape, layer->shape, phase);
        move_values(call, &move);
    }
}

static void run_batch_to_space(const Layer *layer, const Call *call) {
    const Phases *self = layer->state;
    for (int64_t phase = 0; phase < self->strides[0] * self->strides[1]; phase++) {
        Move there = phase_move(self, layer->shape, layer->inputs[0]->shape, phase),
             back = {there.to, there.from};
        memcpy(back.taken, there.placed, sizeof back.taken);
        move_values(call, &back);
    }
}

const LayerType space_to_batch_layer = {
    .name = "space_to_batch",
    .summary = "makes a sample of each position within a block of pixels",
    .options = space_to_batch_options,
    .state_size = sizeof(Phases),
    .setup = set_up_space_to_batch,
    MOVES_WITH(run_space_to_batch),
};

const LayerType batch_to_space_layer = {
    .name = "batch_to_space",
    .summary = "undoes a [space_to_batch] with the same options",
    .options = batch_to_space_options,
    .state_size = sizeof(Phases),
    .setup = set_up_batch_to_space,
    MOVES_WITH(run_batch_to_space),
};
