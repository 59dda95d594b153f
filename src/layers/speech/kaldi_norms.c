/* [target_rms_norm] and [kaldi_batchnorm]. Both see their input as rows of block_dim features. */
#include "base/memory.h"
#include "layers/norms/normalizing.h"

#include <stdlib.h>

typedef struct {
    Normalize job;
    int block_dim;
    float target_rms, epsilon;
    bool add_log_stddev, test_mode;
    const char *from;
} KaldiNorm;

/* The least mean square, as a share of the target's. */
constexpr float SQUARE_FLOOR = 1e-6F;

#define SHARED_OPTIONS                                                                                \
    INT_OPTION(KaldiNorm, block_dim, .fallback_help = "the last axis", .min = 1, .max = MAX_CHANNELS, \
               .help = "cuts the last axis into blocks of this length"),                              \
        FLOAT_OPTION(KaldiNorm, target_rms, .fallback = 1, .min = 1e-9, .max = 1e9,                   \
                     .help = "the result's root mean square")

static const Option rms_options[] = {
    SHARED_OPTIONS,
    FLAG_OPTION(KaldiNorm, add_log_stddev,
                .help = "follows each block with the logarithm of the root mean square that it had"),
    END_OPTIONS,
};

static const Option batch_options[] = {
    SHARED_OPTIONS,
    FLOAT_OPTION(KaldiNorm, epsilon, .fallback = 1e-3, .help = "added to the variance"),
    FLAG_OPTION(KaldiNorm, test_mode, .help = "gives input * scale + offset, and measures nothing"),
    TEXT_OPTION(KaldiNorm, from, .help = "for test_mode: the scale and the offset, each of block_dim values"),
    END_OPTIONS,
};

static bool cut_into_blocks(Layer *layer, const Setup *setup) {
    KaldiNorm *self = layer->state;
    if (!layer_check_rank(layer, setup, 2, MAX_RANK, "an axis of features"))
        return false;
    layer_arrange_input(layer, setup, 0, false);
    layer->shape = layer->inputs[0]->shape;
    int features = shape_channels(layer->shape), block = self->block_dim ? self->block_dim : features;
    if (features % block != 0)
        return FAIL_AT(setup->error, layer_place(layer, "block_dim"),
                       "block_dim=%d must divide the last axis of this layer's %s input", block,
                       shape_text(layer->shape).text);
    self->job =
        (Normalize){1, shape_count(layer->shape) / block, block, .group = 1, .gain = self->target_rms};
    return true;
}

/* Runs these parts, whose text it frees, on the blocks; and joins the blocks again. */
static bool expand_on_blocks(Layer *layer, const Setup *setup, char *parts) {
    const KaldiNorm *self = layer->state;
    append_text(&parts, " [reshape] shape=");
    for (int axis = 1; axis < layer->shape.rank - 1; axis++)
        append_text(&parts, "%d,", layer->shape.sizes[axis]);
    bool expanded =
        layer_expand(layer, setup, "[reshape] name=blocks shape=-1,%d %s-1", (int)self->job.columns, parts);
    free(parts);
    return expanded;
}

static bool set_up_rms(Layer *layer, const Setup *setup) {
    KaldiNorm *self = layer->state;
    if (!cut_into_blocks(layer, setup))
        return false;
    self->job.floor = SQUARE_FLOOR * self->target_rms * self->target_rms;
    if (self->add_log_stddev)
        return expand_on_blocks(
            layer, setup,
            format_text("[target_rms_norm] name=normal target_rms=%.7g "
                        "[eltwise] input=blocks op=pow value=2 [reduce] op=mean axes=2 keep=1 "
                        "[eltwise] op=clamp min=%.9g [eltwise] op=log [eltwise] op=scale value=0.5 "
                        "[route] layers=normal,-1 axis=2",
                        self->target_rms, self->job.floor));
    normalizing_setup(layer, setup);
    return true;
}

static bool check_statistics(const Layer *layer, const Setup *setup) {
    const KaldiNorm *self = layer->state;
    if (layer->input_count != (self->test_mode ? 3 : 1))
        return FAIL_AT(setup->error, layer_place(layer, self->from ? "from" : "test_mode"),
                       "test_mode=1 and from=SCALE,OFFSET go together; give both or neither");
    for (int index = 1; index < layer->input_count; index++) {
        Shape shape = layer->inputs[index]->shape;
        if (shape_count(shape) != self->job.columns || shape.rank > 3 || shape_rows(shape) != 1)
            return FAIL_AT(setup->error, layer_place(layer, "from"),
                           "from= takes single rows of %d values, and %s gives a batch of %d x %s",
                           (int)self->job.columns, layer_text(layer->inputs[index]).text, shape_batch(shape),
                           shape_text(shape).text);
    }
    return true;
}

static bool set_up_batch(Layer *layer, const Setup *setup) {
    KaldiNorm *self = layer->state;
    if (!cut_into_blocks(layer, setup) || !layer_add_inputs(layer, setup, "from", 0, MAX_INPUTS) ||
        !check_statistics(layer, setup))
        return false;
    if (self->test_mode)
        return expand_on_blocks(layer, setup, format_text("[eltwise] op=muladd from=input1,input2"));
    self->job.sets_of_columns = self->job.centers = true;
    self->job.epsilon = self->epsilon;
    normalizing_setup(layer, setup);
    return true;
}

const LayerType target_rms_norm_layer = {
    .name = "target_rms_norm",
    .summary = "scales each block of features to a given root mean square, as in Kaldi",
    .options = rms_options,
    .state_size = sizeof(KaldiNorm),
    .setup = set_up_rms,
    .forward = normalizing_forward,
    .backward = normalizing_backward,
};

const LayerType kaldi_batchnorm_layer = {
    .name = "kaldi_batchnorm",
    .summary = "normalises each feature over all frames of the batch, and learns nothing, as in Kaldi",
    .options = batch_options,
    .state_size = sizeof(KaldiNorm),
    .setup = set_up_batch,
    .forward = normalizing_forward,
    .backward = normalizing_backward,
};
