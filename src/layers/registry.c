/* The list of layer types. */
#include "base/numbers.h"
#include "base/suggest.h"
#include "layers/catalog.h"
#include "layers/layer.h"

#include <string.h>

/* clang-format off */
#define LAYER_TYPES(X) \
    X(activation) \
    X(attention) \
    X(avgpool) \
    X(batch_to_space) \
    X(batchnorm) \
    X(bias) \
    X(cast) \
    X(channel_shuffle) \
    X(cmul) \
    X(connected) \
    X(conv_shape) \
    X(convolutional) \
    X(cost) \
    X(crop_like) \
    X(cumsum) \
    X(deconvolutional) \
    X(delay) \
    X(depth_to_space) \
    X(dequantize) \
    X(dot) \
    X(dropout) \
    X(dynamic_lstm) \
    X(eltwise) \
    X(embedding) \
    X(empty) \
    X(extract_pooling) \
    X(fill) \
    X(gather) \
    X(groupnorm) \
    X(gru) \
    X(histogram) \
    X(input) \
    X(kaldi_batchnorm) \
    X(layernorm) \
    X(lerp) \
    X(linear) \
    X(local_avgpool) \
    X(lrn) \
    X(lssc) \
    X(lstm) \
    X(lstm_cell) \
    X(lstm_nonlinear) \
    X(masked_fill) \
    X(matmul) \
    X(maxpool) \
    X(nms) \
    X(one_hot) \
    X(pad) \
    X(pad_context) \
    X(parameter) \
    X(pnorm) \
    X(prior_box) \
    X(quantize) \
    X(random) \
    X(reduce) \
    X(reorg) \
    X(reorg3d) \
    X(reshape) \
    X(resize) \
    X(reverse) \
    X(rmsnorm) \
    X(rnn) \
    X(roi_align) \
    X(route) \
    X(self_attention) \
    X(shape) \
    X(shortcut) \
    X(slice) \
    X(softmax) \
    X(space_to_batch) \
    X(splice) \
    X(sqr_diff_mean) \
    X(stack) \
    X(sum_group) \
    X(target_rms_norm) \
    X(transpose) \
    X(unstack) \
    X(upsample)
/* clang-format on */

#define DECLARE(name) extern const LayerType name##_layer;
#define ADDRESS(name) &name##_layer,

LAYER_TYPES(DECLARE)
static const LayerType *const types[] = {LAYER_TYPES(ADDRESS)};

const LayerType *layer_type_find(const Section *section, Error *error) {
    Suggestion suggestion = {.typed = section->type};
    for (int index = 0; index < COUNT_OF(types); index++) {
        const LayerType *type = types[index];
        if (strcmp(section->type, type->name) == 0 ||
            (type->alias && strcmp(section->type, type->alias) == 0))
            return type;
        suggestion_offer(&suggestion, type->name);
    }
    error_set(error, section->place, "there is no layer type [%s]%s", section->type,
              suggestion.best ? suggestion_text(&suggestion) : "; 'nnc help' lists them");
    return nullptr;
}

int layer_type_count() {
    return COUNT_OF(types);
}

bool layer_type_has_gradient(int index) {
    return !types[index]->no_gradient;
}

LayerHelp layer_type_help(int index) {
    const LayerType *type = types[index];
    if (type->finish_options)
        return (LayerHelp){
            type->name, type->alias, type->summary, {type->options, type->finish_options, layer_options}};
    return (LayerHelp){type->name, type->alias, type->summary, {type->options, layer_options}};
}
