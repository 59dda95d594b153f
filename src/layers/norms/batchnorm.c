/* Batch norm on its own: a layer that is nothing but its Finish. */
#include "layers/layer.h"

typedef struct {
    int axis;
    float epsilon, momentum;
} BatchNorm;

static const Option options[] = {
    INT_OPTION(BatchNorm, axis, .fallback = 1, .min = -MAX_RANK, .max = MAX_RANK - 1,
               .help = "the channels' axis; -1 for a sequence of vectors"),
    FLOAT_OPTION(BatchNorm, epsilon, .fallback = 1e-5, .min = 1e-30, .help = "added to the variance"),
    FLOAT_OPTION(BatchNorm, momentum, .fallback = 0.1, .min = 1e-6, .max = 1,
                 .help = "each batch's share in the running statistics, as in PyTorch"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    const BatchNorm *self = layer->state;
    int rank = layer->shape.rank, axis = 0;
    if (!layer_read_axis(layer, setup, "axis", self->axis, rank, &axis))
        return false;
    if (axis == 0)
        return FAIL_AT(setup->error, layer_place(layer, "axis"),
                       "axis 0 is the batch, which [batchnorm] averages over; give the channels' axis");
    /* A Finish works on the axis that is last in memory. */
    if (axis != rank - 1 && !(axis == 1 && rank == 4))
        return layer_expand(layer, setup,
                            "[transpose] swap=%d,-1 [batchnorm] axis=-1 epsilon=%.7g momentum=%.7g "
                            "[transpose] swap=%d,-1",
                            axis, self->epsilon, self->momentum, axis);
    layer_arrange_input(layer, setup, 0, axis == 1);
    layer->shape = layer->inputs[0]->shape;
    layer->is_identity = layer->finish.batch_normalize = true;
    layer->finish.epsilon = self->epsilon;
    layer->finish.momentum = self->momentum;
    return true;
}

const LayerType batchnorm_layer = {
    .name = "batchnorm",
    .summary = "normalises each channel over the batch; after a convolution, batch_normalize=1 is quicker",
    .options = options,
    .finish_options = plain_finish_options,
    .state_size = sizeof(BatchNorm),
    .setup = setup,
};
