/* Trades an image's blocks of pixels for channels, and back. */
#include "layers/shapes/moving.h"

typedef enum { ORDER_DCR, ORDER_CRD } DepthOrder;

typedef struct {
    Move move;
    int stride, extra;
    DepthOrder mode;
    bool reverse;
} Reorg;

static const char *const mode_names[] = {"dcr", "crd", nullptr};

#define STRIDE_OPTION(usual) \
    INT_OPTION(Reorg, stride, .fallback = (usual), .min = 1, .max = MAX_KERNEL, .help = "the side of a block")
#define REVERSE_OPTION FLAG_OPTION(Reorg, reverse, .help = "makes it a [depth_to_space]")
#define MODE_OPTION                                                                                  \
    CHOICE_OPTION(Reorg, mode, .choices = mode_names,                                                \
                  .help = "dcr keeps each pixel's channels together; crd each channel's pixels, as " \
                          "PyTorch's pixel_shuffle")

static const Option reorg3d_options[] = {STRIDE_OPTION(1), MODE_OPTION, REVERSE_OPTION, END_OPTIONS};
static const Option depth_to_space_options[] = {STRIDE_OPTION(2), MODE_OPTION, END_OPTIONS};
static const Option reorg_options[] = {
    STRIDE_OPTION(1),
    REVERSE_OPTION,
    INT_OPTION(Reorg, extra, .help = "if not 0, it only flattens each sample and appends this many zeros"),
    END_OPTIONS,
};

static bool check_channels(const Layer *layer, const Setup *setup) {
    int stride = ((const Reorg *)layer->state)->stride;
    return layer->shape.sizes[1] % (stride * stride) == 0 ||
           FAIL_AT(setup->error, layer_place(layer, "stride"),
                   "stride=%d needs a multiple of %d channels, but %s gives %s", stride, stride * stride,
                   layer_text(layer->inputs[0]).text, shape_text(layer->shape).text);
}

static bool check_sides(const Layer *layer, const Setup *setup) {
    int stride = ((const Reorg *)layer->state)->stride;
    return (layer->shape.sizes[2] % stride == 0 && layer->shape.sizes[3] % stride == 0) ||
           FAIL_AT(setup->error, layer_place(layer, "stride"),
                   "stride=%d does not divide the height and width of %s (%s); pad it first", stride,
                   layer_text(layer->inputs[0]).text, shape_text(layer->shape).text);
}

/* Both of these have the axes: sample, channel, block's row, row within it, block's column, column within it.
 */
static View wide_view(Shape shape, int stride) {
    return view_split(view_split(view_of(shape), 3, stride), 2, stride);
}

static View deep_view(Shape shape, int stride, DepthOrder order) {
    int area = stride * stride;
    View view = order == ORDER_CRD ? view_split(view_of(shape), 1, area)
                                   : view_move(view_split(view_of(shape), 1, shape.sizes[1] / area), 1, 2);
    return view_permute(view_split(view, 2, stride), (const int[]){0, 1, 4, 2, 5, 3});
}

static bool set_up_depth_to_space(Layer *layer, const Setup *setup) {
    Reorg *self = layer->state;
    Shape deep = layer->shape;
    int64_t side = self->stride;
    View sizes = {4,
                  {deep.sizes[0], deep.sizes[1] / (side * side), deep.sizes[2] * side, deep.sizes[3] * side}};
    if (!layer_check_image(layer, setup, 0) || !check_channels(layer, setup) ||
        !layer_take_sizes(layer, setup, sizes))
        return false;
    self->move = (Move){deep_view(deep, self->stride, self->mode), wide_view(layer->shape, self->stride)};
    return moving_setup(layer);
}

static bool set_up_reorg3d(Layer *layer, const Setup *setup) {
    Reorg *self = layer->state;
    if (self->reverse)
        return set_up_depth_to_space(layer, setup);
    Shape wide = layer->shape;
    int64_t side = self->stride;
    View sizes = {4,
                  {wide.sizes[0], wide.sizes[1] * side * side, wide.sizes[2] / side, wide.sizes[3] / side}};
    if (!layer_check_image(layer, setup, 0) || !check_sides(layer, setup) ||
        !layer_take_sizes(layer, setup, sizes))
        return false;
    self->move = (Move){wide_view(wide, self->stride), deep_view(layer->shape, self->stride, self->mode)};
    return moving_setup(layer);
}

/* Darknet's first version mistook its input's sizes for its output's, and YOLOv2's weights rely on that. */
static bool set_up_reorg(Layer *layer, const Setup *setup) {
    const Reorg *self = layer->state;
    if (self->extra > 0)
        return layer_expand(layer, setup, "[reshape] shape=-1 [pad] after=%d", self->extra);
    if (self->reverse || self->stride == 1)
        return set_up_depth_to_space(layer, setup);
    if (!layer_check_image(layer, setup, 0) || !check_channels(layer, setup) || !check_sides(layer, setup))
        return false;
    int side = self->stride, height = layer->shape.sizes[2], width = layer->shape.sizes[3];
    return layer_expand(layer, setup, "[reshape] shape=-1,%d,%d [reorg3d] stride=%d [reshape] shape=-1,%d,%d",
                        height * side, width * side, side, height / side, width / side);
}

const LayerType reorg3d_layer = {
    .name = "reorg3d",
    .alias = "space_to_depth",
    .summary = "turns each block of pixels into one pixel with more channels",
    .options = reorg3d_options,
    .state_size = sizeof(Reorg),
    .setup = set_up_reorg3d,
    MOVES_WITH(moving_run),
};

const LayerType depth_to_space_layer = {
    .name = "depth_to_space",
    .summary = "turns each pixel into a block of pixels with fewer channels",
    .options = depth_to_space_options,
    .state_size = sizeof(Reorg),
    .setup = set_up_depth_to_space,
    MOVES_WITH(moving_run),
};

const LayerType reorg_layer = {
    .name = "reorg",
    .summary = "YOLOv2's scrambled form of [reorg3d]",
    .options = reorg_options,
    .state_size = sizeof(Reorg),
    .setup = set_up_reorg,
    MOVES_WITH(moving_run),
};
