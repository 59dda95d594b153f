/* Normalises groups of channels over all their positions, with a weight for each channel. */
#include "layers/norms/normalizing.h"

typedef struct {
    Normalize job;
    int groups;
    float epsilon;
    bool affine;
} GroupNorm;

static const Option options[] = {
    INT_OPTION(GroupNorm, groups, .fallback_help = "one for each channel", .min = 1, .max = MAX_CHANNELS,
               .help = "splits axis 1 into this many parts; the default is instance norm"),
    FLOAT_OPTION(GroupNorm, epsilon, .fallback = 1e-5, .help = "added to the variance"),
    FLAG_OPTION(GroupNorm, affine, .fallback = 1, .help = "learns a weight and a bias for each channel"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    GroupNorm *self = layer->state;
    Shape shape = layer->shape;
    if (!layer_check_rank(layer, setup, 2, MAX_RANK, "channels on axis 1"))
        return false;
    int channels = shape.sizes[1], groups = self->groups ? self->groups : channels;
    if (channels % groups != 0)
        return FAIL_AT(setup->error, layer_place(layer, "groups"),
                       "groups=%d must divide the %d channels of this layer's %s input", groups, channels,
                       shape_text(shape).text);
    int64_t positions = shape_sample_count(shape) / channels;
    bool last = shape.channels_last || positions == 1;
    self->job = (Normalize){
        .matrices = shape_batch(shape),
        .rows = last ? positions : channels,
        .columns = last ? channels : positions,
        .group = channels / groups,
        .sets_of_columns = last,
        .weights_of_rows = !last,
        .centers = true,
        .epsilon = self->epsilon,
        .gain = 1,
    };
    if (self->affine)
        normalizing_add_parameters(layer, setup, (Parameter){.shape = {1, {channels}, false}}, true);
    normalizing_setup(layer, setup);
    return true;
}

const LayerType groupnorm_layer = {
    .name = "groupnorm",
    .summary = "normalises each sample's groups of channels, then scales and shifts each channel",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(GroupNorm),
    .setup = setup,
    .forward = normalizing_forward,
    .backward = normalizing_backward,
};
