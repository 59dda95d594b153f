/* Adds a border: a constant, or the values at the edge, repeated or mirrored. */
#include "layers/shapes/moving.h"

#include <stdlib.h>

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC } PadMode;

typedef struct {
    Move middle;
    Numbers before, after, axes;
    PadMode mode;
    float value;
} Pad;

static const char *const mode_names[] = {"constant", "edge", "reflect", "symmetric", nullptr};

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

static bool setup(Layer *layer, const Setup *setup) {
    Pad *self = layer->state;
    View sizes = view_of(layer->shape);
    int count =
        self->axes.count ? self->axes.count : MIN(MAX(self->before.count, self->after.count), sizes.rank);
    if (self->before.count + self->after.count == 0)
        return FAIL_AT(setup->error, layer->section->place, "[pad] needs before=, after= or both");
    int axes[MAX_RANK] = {};
    int64_t before[MAX_RANK] = {}, after[MAX_RANK] = {};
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
        self->middle.placed[axis] = (Cut){before[item], sizes.sizes[axis], 1};
        sizes.sizes[axis] += before[item] + after[item];
    }
    if (!layer_take_sizes(layer, setup, sizes))
        return false;
    self->middle.to = view_of(layer->shape);
    return moving_setup(layer);
}

/*
 * A border is made of strips, which are the axis mirrored and plain in turn. They count outwards from the
 * input, which is strip 0, and those before it are negative. A repeated edge is a single strip.
 */
static bool repeats_edge(const Pad *self, int axis) {
    return self->mode == PAD_EDGE || self->middle.from.sizes[axis] == 1;
}

static int64_t strip_width(const Pad *self, int axis) {
    return repeats_edge(self, axis) ? self->middle.to.sizes[axis]
                                    : self->middle.from.sizes[axis] - (self->mode == PAD_REFLECT);
}

static int64_t border_of(const Pad *self, int axis, bool before) {
    Cut middle = self->middle.placed[axis];
    return before ? middle.first : self->middle.to.sizes[axis] - middle.first - middle.count;
}

static int64_t strip_count(const Pad *self, int axis, bool before) {
    return divide_up(border_of(self, axis, before), strip_width(self, axis));
}

static void narrow_to_strip(Move *piece, int axis, const Pad *self, int64_t strip) {
    Cut middle = self->middle.placed[axis], source = {0, middle.count, 1};
    int64_t place = middle.first;
    if (strip != 0) {
        int64_t skip = self->mode == PAD_REFLECT, width = strip_width(self, axis),
                done = (llabs(strip) - 1) * width;
        int64_t count = MIN(width, border_of(self, axis, strip < 0) - done), last = middle.count - 1;
        if (repeats_edge(self, axis))
            source = (Cut){strip < 0 ? 0 : last, count, 0};
        else if (strip % 2)
            source = (Cut){strip < 0 ? skip + count - 1 : last - skip, count, -1};
        else
            source = (Cut){strip < 0 ? last - skip - count + 1 : skip, count, 1};
        place += strip < 0 ? -done - count : middle.count + done;
    }
    piece->from = view_narrow(piece->from, axis, source.first, source.count, source.step);
    piece->to = view_narrow(piece->to, axis, place, source.count, 1);
}

/* A piece of the output is in one strip of each padded axis: the digits of its number. */
static void run(const Layer *layer, const Call *call) {
    const Pad *self = layer->state;
    if (self->mode == PAD_CONSTANT) {
        move_values(call, &self->middle);
        return;
    }
    for (int64_t number = 0;; number++) {
        Move piece = {self->middle.from, self->middle.to, .again = number > 0};
        int64_t digits = number;
        for (int axis = 0; axis < layer->shape.rank; axis++) {
            if (!self->middle.placed[axis].step)
                continue;
            int64_t after = strip_count(self, axis, false),
                    strips = strip_count(self, axis, true) + 1 + after;
            int64_t digit = digits % strips;
            narrow_to_strip(&piece, axis, self, digit <= after ? digit : after - digit);
            digits /= strips;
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
