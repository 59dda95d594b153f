#include "layers/convolution/convolving.h"

#include <math.h>

bool convolving_setup(Layer *layer, const Setup *setup, Parameter weights) {
    ConvolutionShape *shape = layer->state;
    shape->training = setup->training;
    double count = (double)weights.outputs * weights.inputs * weights.taps;
    if (count > MAX_TENSOR_VALUES)
        return FAIL_AT(setup->error, layer->section->place,
                       "[%s] would have %.3g weights, and the limit is %.3g", layer->type->name, count,
                       (double)MAX_TENSOR_VALUES);
    if (!layer_check_size(layer, setup->error))
        return false;
    weights.role = PARAMETER_WEIGHT;
    weights.bound = sqrtf(2 / ((float)weights.inputs * (float)weights.taps)); /* as in darknet */
    layer_add_parameter(layer, setup, "weight", weights);
    ConvolutionBytes bytes = setup->device->backend->convolution_bytes(setup->device, shape);
    layer->workspace_bytes = bytes.workspace;
    layer->prepared_bytes = bytes.prepared;
    layer->saved_bytes = bytes.saved;
    layer->takes_operands = bytes.takes_operands;
    layer->flops = 2 * count * shape->batch * shape->window.y.outputs * shape->window.x.outputs;
    return true;
}

static Convolution convolution_of(const Layer *layer, const Call *call) {
    Convolution job = {
        .shape = *(const ConvolutionShape *)layer->state,
        .weights = call->parameters[0].values,
        .input = call->inputs[0],
        .workspace = call->workspace,
        .output = call->output,
        .prepared = call->prepared,
        .saved = call->saved,
        .output_gradient = call->output_gradient,
        .input_gradient = call->input_gradients[0],
        .weight_gradient = call->parameters[0].gradient,
        .accumulate = call->accumulate,
        .may_lag = call->may_lag,
    };
    /* A connected layer sees a whole image as one row. */
    if (!job.shape.transposed)
        job.input.channels = job.input_gradient.channels = job.shape.inputs;
    return job;
}

void convolving_prepare(const Layer *layer, const Call *call) {
    Convolution job = convolution_of(layer, call);
    call->backend->convolution_prepare(call->device, &job);
}

void convolving_forward(const Layer *layer, const Call *call) {
    Convolution job = convolution_of(layer, call);
    call->backend->convolve(call->device, &job);
}

void convolving_backward(const Layer *layer, const Call *call) {
    Convolution job = convolution_of(layer, call);
    call->backend->convolve_backward(call->device, &job);
}
