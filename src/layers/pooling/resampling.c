#include "layers/pooling/resampling.h"

void resample(const Call *call, const Resampling *resampling, const float *from, float *to, bool adjoint) {
    Pooling job = resampling->pooling;
    job.from = from;
    job.to = to;
    job.choices = job.maximum ? call->saved : nullptr;
    (resampling->enlarges == adjoint ? call->backend->pool : call->backend->unpool)(call->device, &job);
}

void resampling_setup(Layer *layer) {
    Resampling *self = layer->state;
    const Window *window = &self->pooling.window;
    self->pooling.batch = shape_batch(layer->inputs[0]->shape);
    self->pooling.channels = shape_channels(layer->inputs[0]->shape);
    layer->shape = image_shape(self->pooling.batch, self->pooling.channels,
                               self->enlarges ? window->y.inputs : window->y.outputs,
                               self->enlarges ? window->x.inputs : window->x.outputs);
}

void resampling_forward(const Layer *layer, const Call *call) {
    resample(call, layer->state, call->inputs[0].data, call->output.data, false);
}

void resampling_backward(const Layer *layer, const Call *call) {
    resample(call, layer->state, call->output_gradient.data, call->input_gradients[0].data, true);
}
