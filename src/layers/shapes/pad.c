/* Adds a border: a constant, or the values at the edge, repeated or mirrored. */
#include "layers/shapes/moving.h"

#include <float.h>

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC } PadMode;

typedef struct {
    Move middle;
    Numbers before, after, axes;
    PadMode mode;
    float value;
} Pad;

static const char *const mode_names[] = {"constant", "edge", "reflect", "symmetric", NULL};

static const Option options[] = {
    NUMBERS_OPTION(Pad, before, .fallback_help = "0",
                   .help = "positions to add at the start of each axis, or one number for all"),
    NUMBERS_OPTION(Pad, after, .fallback_help = "as many as before", .help = "positions to add at the end"),
    NUMBERS_OPTION(Pad, axes, .min = -MAX_RANK, .fallback_help = "the last ones, one for each number",
                   .help = "the axes to pad"),
    CHOICE_OPTION(Pad, mode, .choices = mode_names, .help = "what comes before abc: the value, aa, cb or ba"),
    FLOAT_OPTION(Pad, value, .min = -FLT_MAX, .help = "of a constant border"),
    END_OPTIONS,
};

static bool check_border(const Layer *layer, const Setup *setup, const char *key, int axis, int64_t border) {
    PadMode mode = ((const Pad *)layer->state)->mode;
    int most = layer->shape.sizes[axis] - (mode == PAD_REFLECT);
    return mode == PAD_CONSTANT || mode == PAD_EDGE || border <= most ||
           FAIL_AT(setup->error, layer_place(layer, key),
                   "mode=%s can add at most %d to each side of axis %d; pad twice for more", mode_names[mode],
                   most, axis);
}

static bool setup(Layer *layer, const Setup *setup) {
    Pad *self = layer->state;
    View sizes = view_of(layer->shape);
    int count =
        self->axes.count ? self->axes.count : MIN(MAX(self->before.count, self->after.count), sizes.rank);
    if (self->before.count + self->after.count == 0)
        return FAIL_AT(setup->error, layer->section->place, "[pad] needs before=, after= or both");
    int axes[MAX_RANK] = {0};
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int item = 0; item < MIN(count, sizes.rank); item++)
        axes[item] = sizes.rank - count + item;
    if (!layer_read_axes(layer, setup, "axes", &self->axes, sizes.rank, axes) ||
        !layer_read_list(layer, setup, "before", &self->before, count, before) ||
        !layer_read_list(layer, setup, "after", self->after.count ? &self->after : &self->before, count,
                         after))
        return false;
    self->middle = (Move){sizes, .fill = self->value};
    for (int item = 0; item < count; item++) {
        int axis = axes[item];
        if (!check_border(layer, setup, "before", axis, before[item]) ||
            !check_border(layer, setup, "after", axis, after[item]))
            return false;
        self->middle.placed[axis] = (Cut){before[item], sizes.sizes[axis], 1};
        sizes.sizes[axis] += before[item] + after[item];
    }
    if (!layer_take_sizes(layer, setup, sizes))
        return false;
    self->middle.to = view_of(layer->shape);
    return moving_setup(layer);
}

typedef enum { MIDDLE, BEFORE, AFTER, SIDES } Side;

static void narrow_to_side(Move *piece, int axis, Cut middle, Side side, PadMode mode) {
    int64_t size = middle.count, end = middle.first + size;
    Range target = side == BEFORE ? (Range){0, middle.first} : (Range){end, piece->to.sizes[axis] - end};
    Cut source = {side == BEFORE ? 0 : size - 1, target.count, 0};
    if (side == MIDDLE) {
        target = (Range){middle.first, size};
        source = (Cut){0, size, 1};
    } else if (mode != PAD_EDGE) {
        int skip = mode == PAD_REFLECT; /* the edge itself */
        source = (Cut){side == BEFORE ? target.count - 1 + skip : size - 1 - skip, target.count, -1};
    }
    piece->from = view_narrow(piece->from, axis, source.first, source.count, source.step);
    piece->to = view_narrow(piece->to, axis, target.first, target.count, 1);
}

/* A piece of the output is on one Side of each padded axis: the digits of its number. */
static void run(const Layer *layer, const Call *call) {
    const Pad *self = layer->state;
    if (self->mode == PAD_CONSTANT) {
        move_values(call, &self->middle);
        return;
    }
    for (int number = 0;; number++) {
        Move piece = {self->middle.from, self->middle.to, .again = number > 0};
        int digits = number;
        for (int axis = 0; axis < layer->shape.rank; axis++)
            if (self->middle.placed[axis].step) {
                narrow_to_side(&piece, axis, self->middle.placed[axis], digits % SIDES, self->mode);
                digits /= SIDES;
            }
        if (digits > 0)
            return;
        move_values(call, &piece);
    }
}

const LayerType pad_layer = {
    .name = "pad",
    .summary = "adds a border to some axes",
    .options = options,
    .state_size = sizeof(Pad),
    .setup = setup,
    MOVES_WITH(run),
};
