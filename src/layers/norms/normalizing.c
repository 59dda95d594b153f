#include "layers/norms/normalizing.h"

void normalizing_add_parameters(Layer *layer, const Setup *setup, Parameter weight, bool with_bias) {
    weight.role = PARAMETER_BIAS;
    Parameter bias = weight;
    weight.start = 1;
    layer_add_parameter(layer, setup, "weight", weight);
    if (with_bias)
        layer_add_parameter(layer, setup, "bias", bias);
}

void normalizing_setup(Layer *layer, const Setup *setup) {
    NormalizeBytes bytes = setup->device->backend->normalize_bytes(setup->device, layer->state);
    layer->workspace_bytes = bytes.workspace;
    layer->saved_bytes = setup->training ? bytes.statistics : 0;
    layer->backward_needs_inputs = true;
    layer->flops = 6 * (double)shape_count(layer->shape);
}

static ParameterData parameter_at(const Layer *layer, const Call *call, int index) {
    return index < layer->own_parameter_count ? call->parameters[index] : (ParameterData){};
}

static Normalize job_of(const Layer *layer, const Call *call) {
    Normalize job = *(const Normalize *)layer->state;
    job.weight = parameter_at(layer, call, 0).values;
    job.bias = parameter_at(layer, call, 1).values;
    job.input = call->inputs[0].data;
    job.output = call->output.data;
    job.statistics = call->saved;
    job.workspace = call->workspace;
    job.output_gradient = call->output_gradient.data;
    job.input_gradient = call->input_gradients[0].data;
    job.weight_gradient = parameter_at(layer, call, 0).gradient;
    job.bias_gradient = parameter_at(layer, call, 1).gradient;
    job.accumulate = call->accumulate;
    return job;
}

void normalizing_forward(const Layer *layer, const Call *call) {
    Normalize job = job_of(layer, call);
    call->backend->normalize(call->device, &job);
}

void normalizing_backward(const Layer *layer, const Call *call) {
    Normalize job = job_of(layer, call);
    call->backend->normalize_backward(call->device, &job);
}
