/* Multiplies complex numbers, which are pairs of neighbours on the last axis. */
#include "layers/math/mapping.h"

typedef struct {
    Map job;
    const char *from;
} ComplexProduct;

static const Option options[] = {
    TEXT_OPTION(ComplexProduct, from, .required = true,
                .help = "the other factor; all axes but the last broadcast"),
    END_OPTIONS,
};

static int last_size(const Layer *layer) {
    return layer->shape.sizes[layer->shape.rank - 1];
}

static bool setup(Layer *layer, const Setup *setup) {
    if (!layer_broadcast_inputs(layer, setup, 1, 1))
        return false;
    int one = last_size(layer->inputs[0]), other = last_size(layer->inputs[1]);
    if (one != other || one % 2 != 0)
        return FAIL_AT(
            setup->error, layer_place(layer, "from"),
            "the last axes have %d and %d values; they need the same even number, real and imaginary in turn",
            one, other);
    /* The formula finds the two halves of a number next to each other in memory. */
    layer_arrange_input(layer, setup, 0, false);
    layer_arrange_input(layer, setup, 1, false);
    layer->shape.channels_last = false;
    layer_start_map(layer, MAP_COMPLEX_MUL, 2)->p = 1;
    return true;
}

/* Each factor's gradient is the output's, times the conjugate of the other factor. */
static void backward(const Layer *layer, const Call *call) {
    Map job = bound_map(layer, call);
    for (int index = 0; index < 2; index++)
        if (job.inputs[index].gradient)
            run_map(call, &(Map){MAP_COMPLEX_MUL,
                                 {{job.output_gradient, job.view}, job.inputs[1 - index]},
                                 job.inputs[index].gradient,
                                 job.inputs[index].view,
                                 .p = -1});
}

const LayerType cmul_layer = {
    .name = "cmul",
    .summary = "multiplies complex numbers, stored as (real, imaginary) pairs on the last axis",
    .options = options,
    .state_size = sizeof(ComplexProduct),
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = mapping_forward,
    .backward = backward,
};
