/* Looks each index up in a learned table. */
#include "layers/list.h"
#include "layers/sources/input.h"

typedef struct {
    int count, output;
    float spread;
    Gather job;
} Embedding;

static const Option options[] = {
    INT_OPTION(Embedding, count, .required = true, .min = 1, .max = MAX_CHANNELS,
               .help = "rows in the table; an index outside it gives zeros"),
    INT_OPTION(Embedding, output, .required = true, .min = 1, .max = MAX_CHANNELS,
               .help = "values in a row, which make a new last axis"),
    FLOAT_OPTION(Embedding, spread, .fallback = 1, .help = "the deviation of the first values"),
    END_OPTIONS,
};

static bool setup(Layer *layer, const Setup *setup) {
    Embedding *self = layer->state;
    const Layer *input = layer->inputs[0];
    int promised = input->type == &input_layer ? ((const Input *)input->state)->indices : 0;
    if (promised > self->count)
        return FAIL_AT(setup->error, layer_place(layer, "count"),
                       "count=%d is too few rows for %s, which has indices=%d; make them equal", self->count,
                       layer_text(input).text, promised);
    layer->constant_inputs[0] = true;
    layer_arrange_input(layer, setup, 0, false);
    layer_add_parameter(layer, setup, "weight",
                        (Parameter){.role = PARAMETER_WEIGHT,
                                    .shape = {2, {self->count, self->output}},
                                    .deviation = self->spread});
    self->job = (Gather){1, self->count, shape_count(layer->shape), self->output, 1};
    layer->workspace_bytes = setup->device->backend->scatter_bytes(setup->device, &self->job);
    return layer_take_sizes(layer, setup,
                            view_insert(view_of(layer->shape), layer->shape.rank, self->output));
}

static Gather job_for(const Layer *layer, const Call *call, const float *from, float *to) {
    Gather job = ((const Embedding *)layer->state)->job;
    job.indices = call->inputs[0].data;
    job.accumulate = call->accumulate;
    job.from = from;
    job.to = to;
    job.workspace = call->workspace;
    return job;
}

static void forward(const Layer *layer, const Call *call) {
    Gather job = job_for(layer, call, call->parameters[0].values, call->output.data);
    call->backend->gather(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Gather job = job_for(layer, call, call->output_gradient.data, call->parameters[0].gradient);
    call->backend->scatter(call->device, &job);
}

const LayerType embedding_layer = {
    .name = "embedding",
    .summary = "replaces each index with its row of a learned table",
    .options = options,
    .state_size = sizeof(Embedding),
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};
