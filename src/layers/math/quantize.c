/* [quantize] and [dequantize]: between values and codes from 0 to 255, where value = scale * (code -
 * zero_point). */
#include "layers/math/mapping.h"

#include <float.h>

typedef struct {
    Map job;
    float scale;
    int zero_point;
    bool non_zero;
    const char *from;
} Quantizer;

/* What is saved when the range comes from data. */
enum { LEAST, MOST, ZERO_POINT, SCALE, MEASURES };

#define QUANTIZER_OPTIONS(found)                                                              \
    FLOAT_OPTION(Quantizer, scale, .min = FLT_MIN, .fallback_help = (found),                  \
                 .help = "the step between codes"),                                           \
        INT_OPTION(Quantizer, zero_point, .max = 255, .help = "the code of 0, with a scale"), \
        FLAG_OPTION(Quantizer, non_zero,                                                      \
                    .help = "without a scale, widens the range so that code 0 stays unused")

static const Option quantize_options[] = {QUANTIZER_OPTIONS("from the range of the whole input"),
                                          END_OPTIONS};

static const Option dequantize_options[] = {
    QUANTIZER_OPTIONS("none"),
    TEXT_OPTION(Quantizer, from, .help = "in place of a scale: the layer whose range [quantize] used"),
    END_OPTIONS,
};

static bool set_up_either(Layer *layer, const Setup *setup, Formula formula) {
    const Quantizer *self = layer->state;
    Map *job = layer_start_map(layer, formula, 1);
    job->inputs[1] = constant_operand((float)self->zero_point);
    job->inputs[2] = constant_operand(self->scale);
    if (self->scale > 0)
        return REFUSE_KEYS(layer, setup, "is for finding a scale, and scale= gives one", "non_zero", "from");
    layer->saved_bytes = MEASURES * sizeof(float);
    return REFUSE_KEYS(layer, setup, "needs a scale=", "zero_point");
}

static bool set_up_quantize(Layer *layer, const Setup *setup) {
    return set_up_either(layer, setup, MAP_QUANTIZE);
}

static bool set_up_dequantize(Layer *layer, const Setup *setup) {
    const Quantizer *self = layer->state;
    if (!layer_add_inputs(layer, setup, "from", 0, 1))
        return false;
    if (self->scale == 0 && layer->input_count != 2)
        return FAIL_AT(setup->error, layer_place(layer, "from"),
                       "[dequantize] needs scale=, or one layer in from= to take the range of");
    layer->constant_inputs[1] = true;
    return set_up_either(layer, setup, MAP_CENTRED);
}

/* Of the last input. */
static void measure(const Layer *layer, const Call *call) {
    const Quantizer *self = layer->state;
    float *saved = call->saved;
    int last = layer->input_count - 1;
    MapOperand values = tensor_operand(call->inputs[last].data, layer->inputs[last]->shape);
    run_map(call, &(Map){MAP_COPY, {values}, saved + LEAST, .fold = FOLD_MIN});
    run_map(call, &(Map){MAP_COPY, {values}, saved + MOST, .fold = FOLD_MAX});
    MapOperand least = {saved + LEAST}, most = {saved + MOST};
    run_map(call, &(Map){MAP_QUANTIZER_STEP, {least, most}, saved + SCALE, .p = self->non_zero});
    run_map(call, &(Map){MAP_QUANTIZER_ZERO, {least, most}, saved + ZERO_POINT, .p = self->non_zero});
}

static Map job_of(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    if (layer->saved_bytes > 0) {
        job.inputs[1].data = (float *)call->saved + ZERO_POINT;
        job.inputs[2].data = (float *)call->saved + SCALE;
    }
    return job;
}

static void forward(const Layer *layer, const Call *call) {
    if (layer->saved_bytes > 0)
        measure(layer, call);
    Map job = job_of(layer, call);
    run_map(call, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Map job = job_of(layer, call);
    run_map_backward(call, &job);
}

const LayerType quantize_layer = {
    .name = "quantize",
    .summary = "turns values into whole codes from 0 to 255",
    .options = quantize_options,
    .state_size = sizeof(Quantizer),
    .no_gradient = true,
    .setup = set_up_quantize,
    .forward = forward,
};

const LayerType dequantize_layer = {
    .name = "dequantize",
    .summary = "turns codes into values: scale * (code - zero_point)",
    .options = dequantize_options,
    .state_size = sizeof(Quantizer),
    .setup = set_up_dequantize,
    .forward = forward,
    .backward = backward,
};
