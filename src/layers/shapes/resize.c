/* Gives an image another height and width. The modes differ only in the taps that they put in a table. */
#include "layers/layer.h"

#include <stdlib.h>

typedef enum { NEAREST, NEAREST_EXACT, BILINEAR, BICUBIC, AREA } Mode;
typedef enum { HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS } Coordinates;
typedef enum { FORWARD, BACKWARD } Direction;

typedef struct {
    Numbers size, scale;
    const char *from;
    Mode mode;
    Coordinates coordinates;
    float gain;
} Resizing;

static const char *const mode_names[] = {"nearest", "nearest-exact", "bilinear", "bicubic", "area", nullptr};
static const char *const coordinate_names[] = {"half_pixel", "asymmetric", "align_corners", nullptr};

static const Option options[] = {
    NUMBERS_OPTION(Resizing, size, .min = 1, .max = MAX_SIDE,
                   .help = "the new height and width, or one number for both"),
    NUMBERS_OPTION(Resizing, scale, .max = MAX_SIDE,
                   .help = "in place of size, what to multiply them by; the results are rounded down"),
    TEXT_OPTION(Resizing, from, .help = "in place of size, the layer whose height and width to take"),
    CHOICE_OPTION(Resizing, mode, .choices = mode_names, .help = "as in PyTorch's interpolate"),
    CHOICE_OPTION(
        Resizing, coordinates, .choices = coordinate_names, .fallback = -1,
        .fallback_help = "asymmetric for nearest, otherwise half_pixel",
        .help = "what lines up: the images' outer edges, their first pixels, or their first and last pixels"),
    FLOAT_OPTION(Resizing, gain, .fallback = 1, .min = -FLT_MAX, .help = "multiplies the result"),
    END_OPTIONS,
};

/* ---- The taps of one axis, which goes from `inputs` pixels to `outputs` ---- */

/* It divides last, so that a whole position comes out exactly. */
static double position_of(Coordinates coordinates, double output, double inputs, double outputs) {
    if (coordinates == ALIGN_CORNERS)
        return outputs > 1 ? output * (inputs - 1) / (outputs - 1) : 0;
    return coordinates == ASYMMETRIC ? output * inputs / outputs : (output + 0.5) * inputs / outputs - 0.5;
}

/* Keys's cubic, with the constant that PyTorch and OpenCV use. */
static double cubic(double distance) {
    const double a = -0.75;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : a * (((distance - 5) * distance + 8) * distance - 4);
}

static Range reach_of(const Resizing *self, double position, int64_t output, int inputs, int outputs) {
    int64_t below = (int64_t)floor(position), first = output * inputs / outputs;
    switch (self->mode) {
    case BILINEAR: return (Range){below, 2};
    case BICUBIC: return (Range){below - 1, 4};
    case AREA: return (Range){first, divide_up((output + 1) * inputs, outputs) - first};
    default: return (Range){self->coordinates == ASYMMETRIC ? below : (int64_t)floor(position + 0.5), 1};
    }
}

static double weight_of(Mode mode, double distance, Range reach) {
    return mode == BILINEAR ? 1 - distance : mode == BICUBIC ? cubic(distance) : 1 / (double)reach.count;
}

static int64_t most_taps(int inputs, int outputs) {
    return 4 * (int64_t)outputs + inputs;
}

/* Past its edges, the image repeats them. Gives the number of taps. */
static int list_taps(const Resizing *self, int inputs, int outputs, double gain, Tap *taps) {
    int count = 0;
    for (int output = 0; output < outputs; output++) {
        double position = position_of(self->coordinates, output, inputs, outputs);
        Range reach = reach_of(self, position, output, inputs, outputs);
        for (int64_t input = reach.first; input < range_end(reach); input++) {
            double weight = gain * weight_of(self->mode, fabs(position - (double)input), reach);
            if (weight != 0)
                taps[count++] = (Tap){output, (int32_t)CLAMP(input, 0, inputs - 1), (float)weight};
        }
    }
    return count;
}

static int by_output(const void *left, const void *right) {
    const Tap *one = left, *other = right;
    if (one->output != other->output)
        return one->output - other->output;
    return one->input != other->input ? one->input - other->input
                                      : (one->weight > other->weight) - (one->weight < other->weight);
}

static void turn_taps_round(Tap *taps, int count) {
    for (Tap *tap = taps; tap < taps + count; tap++)
        *tap = (Tap){tap->input, tap->output, tap->weight};
    qsort(taps, (size_t)count, sizeof *taps, by_output);
}

/* ---- The table holds four Mixings in parts of equal size: each direction's, for the height and the width
 * ---- */

static int side_of(Shape shape, int side) {
    return side ? shape_width(shape) : shape_height(shape);
}

static int longest_side(const Layer *layer) {
    Shape input = layer->inputs[0]->shape;
    return MAX(MAX(side_of(input, 0), side_of(input, 1)),
               MAX(side_of(layer->shape, 0), side_of(layer->shape, 1)));
}

static size_t part_bytes(const Layer *layer) {
    int side = longest_side(layer);
    return ((size_t)side + 1) * sizeof(int32_t) + (size_t)most_taps(side, side) * sizeof(Tap);
}

static Mixing mixing_sizes(const Layer *layer, Direction direction, int side) {
    int sizes[] = {side_of(layer->inputs[0]->shape, side), side_of(layer->shape, side)};
    return (Mixing){sizes[direction], sizes[!direction]};
}

static Mixing mixing_in(const void *table, const Layer *layer, Direction direction, int side) {
    Mixing mixing = mixing_sizes(layer, direction, side);
    mixing.starts = (const int32_t *)((const char *)table + (2 * direction + side) * part_bytes(layer));
    mixing.taps = (const Tap *)(mixing.starts + mixing.outputs + 1);
    return mixing;
}

static void fill_table(const Layer *layer, void *table) {
    const Resizing *self = layer->state;
    for (Direction direction = FORWARD; direction <= BACKWARD; direction++)
        for (int side = 0; side < 2; side++) {
            Mixing mixing = mixing_in(table, layer, direction, side);
            Tap *taps = (Tap *)mixing.taps;
            int count = list_taps(self, side_of(layer->inputs[0]->shape, side), side_of(layer->shape, side),
                                  side ? self->gain : 1, taps);
            if (direction == BACKWARD)
                turn_taps_round(taps, count);
            for (int output = 0, tap = 0; output <= mixing.outputs; output++) {
                while (tap < count && taps[tap].output < output)
                    tap++;
                ((int32_t *)mixing.starts)[output] = tap;
            }
        }
}

/* ---- The layer ---- */

static bool read_sides(Layer *layer, const Setup *setup, int64_t sides[2]) {
    const Resizing *self = layer->state;
    if ((self->size.count > 0) + (self->scale.count > 0) + (self->from != nullptr) != 1)
        return FAIL_AT(setup->error, layer->section->place, "[resize] needs one of size=, scale= and from=");
    if (self->scale.count > 2)
        return FAIL_AT(setup->error, layer_place(layer, "scale"),
                       "scale= has %d numbers; give 2, or one for both", self->scale.count);
    if (self->from && !(layer_add_constant_input(layer, setup) && layer_check_image(layer, setup, 1)))
        return false;
    for (int side = 0; side < 2; side++)
        if (self->from)
            sides[side] = layer->inputs[1]->shape.sizes[2 + side];
        else if (self->scale.count > 0)
            sides[side] =
                (int64_t)(side_of(layer->shape, side) * self->scale.items[MIN(side, self->scale.count - 1)]);
    return layer_read_list(layer, setup, "size", &self->size, 2, sides);
}

static bool setup(Layer *layer, const Setup *setup) {
    Resizing *self = layer->state;
    if (!section_find(layer->section, "coordinates"))
        self->coordinates = self->mode == NEAREST ? ASYMMETRIC : HALF_PIXEL;
    else if (self->mode == AREA && self->coordinates != HALF_PIXEL)
        return FAIL_AT(setup->error, layer_place(layer, "coordinates"),
                       "mode=area always lines up the outer edges; remove coordinates=");
    int64_t sides[2] = {};
    if (!read_sides(layer, setup, sides))
        return false;
    layer->shape = image_shape(shape_batch(layer->shape), shape_channels(layer->shape),
                               (int)MIN(sides[0], INT32_MAX), (int)MIN(sides[1], INT32_MAX));
    if (!layer_check_size(layer, setup->error))
        return false;
    layer->takes_operands = layer->inputs[0]->takes_operands; /* what a convolution gave in bf16 stays so */
    layer->table_bytes = 4 * part_bytes(layer);
    for (int direction = FORWARD; direction <= (setup->training ? BACKWARD : FORWARD); direction++) {
        Resize job = {shape_batch(layer->shape), shape_channels(layer->shape),
                      mixing_sizes(layer, direction, 0), mixing_sizes(layer, direction, 1)};
        layer->workspace_bytes =
            MAX(layer->workspace_bytes, setup->device->backend->resize_bytes(setup->device, &job));
    }
    return true;
}

static void run(const Layer *layer, const Call *call, Direction direction, Source from, Sink to) {
    Resize job = {shape_batch(layer->shape),
                  shape_channels(layer->shape),
                  mixing_in(call->table, layer, direction, 0),
                  mixing_in(call->table, layer, direction, 1),
                  .from = from.data,
                  .to = to.data,
                  .workspace = call->workspace,
                  .from_type = from.type,
                  .to_type = to.type};
    call->backend->resize(call->device, &job);
}

static void forward(const Layer *layer, const Call *call) {
    run(layer, call, FORWARD, call->inputs[0], call->output);
}

static void backward(const Layer *layer, const Call *call) {
    run(layer, call, BACKWARD, call->output_gradient, call->input_gradients[0]);
}

const LayerType resize_layer = {
    .name = "resize",
    .summary = "gives an image another height and width",
    .options = options,
    .state_size = sizeof(Resizing),
    .takes_image = true,
    .setup = setup,
    .fill_table = fill_table,
    .forward = forward,
    .backward = backward,
};
