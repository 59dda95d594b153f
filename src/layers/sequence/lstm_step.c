/* One step of an LSTM: [lstm_nonlinear] is what follows the products, and [lstm_cell] adds them. */
#include "layers/layer.h"

#include <float.h>
#include <math.h>

typedef enum { ORDER_IFGO, ORDER_IGFO } GateOrder;

typedef struct {
    const char *from;
    bool peepholes;
    GateOrder order;
    float forget_bias;
} LstmStep;

enum { ROW_PARTS = 5, SCALES = 3 }; /* a row has four gates and the memory, and perhaps the scales */

static const char *const orders[] = {"ifgo", "igfo", nullptr};

#define FORGET_BIAS_OPTION \
    FLOAT_OPTION(LstmStep, forget_bias, .min = -FLT_MAX, .help = "added to the forget gate")

static const Option options[] = {
    FLAG_OPTION(LstmStep, peepholes, .fallback = 1,
                .help = "whether the gates see the memory, through learned weights"),
    CHOICE_OPTION(LstmStep, order, .choices = orders,
                  .help = "of the input gate, forget gate, candidate (g) and output gate"),
    FORGET_BIAS_OPTION,
    END_OPTIONS,
};

static const Option cell_options[] = {
    TEXT_OPTION(LstmStep, from, .required = true, .help = "the output and the memory of the step before"),
    FORGET_BIAS_OPTION,
    END_OPTIONS,
};

static Cell cell_of(const Layer *layer) {
    const LstmStep *self = layer->state;
    return (Cell){CELL_LSTM, shape_channels(layer->inputs[0]->shape) / ROW_PARTS, 1, self->forget_bias,
                  self->order == ORDER_IGFO};
}

static bool setup(Layer *layer, const Setup *setup) {
    const LstmStep *self = layer->state;
    layer_arrange_input(layer, setup, 0, false);
    layer->shape = layer->inputs[0]->shape;
    Cell cell = cell_of(layer);
    int rest = shape_channels(layer->shape) % ROW_PARTS;
    if (layer->shape.rank < 2 || cell.units == 0 || (rest != 0 && rest != SCALES))
        return layer_refuse_input(layer, setup, 0,
                                  "rows of four gates and a memory of equal sizes, and perhaps three scales");
    layer->flops = (double)shape_count(layer->shape);
    layer->shape.sizes[layer->shape.rank - 1] = 2 * cell.units;
    layer->workspace_bytes = setup->device->backend->cells_bytes(setup->device, &cell);
    if (self->peepholes)
        layer_add_parameter(layer, setup, "peepholes",
                            (Parameter){.role = PARAMETER_BIAS,
                                        .shape = {2, {3, cell.units}, false},
                                        .bound = 1 / sqrtf((float)cell.units)});
    return true;
}

static CellRows rows_from(const float *data, int column, int step) {
    return (CellRows){data && column < step ? (float *)data + column : nullptr, step};
}

static CellTensors tensors_of(const Layer *layer, const float *input, const float *output) {
    int units = cell_of(layer).units, row = shape_channels(layer->inputs[0]->shape);
    return (CellTensors){
        .gates = rows_from(input, 0, row),
        .previous = rows_from(input, 4 * units, row),
        .scales = rows_from(input, ROW_PARTS * units, row),
        .memory = rows_from(output, 0, 2 * units),
        .output = rows_from(output, units, 2 * units),
    };
}

static Cells job_of(const Layer *layer, const Call *call) {
    const LstmStep *self = layer->state;
    ParameterData peepholes = self->peepholes ? call->parameters[0] : (ParameterData){};
    return (Cells){
        .cell = cell_of(layer),
        .rows = shape_rows(layer->shape),
        .weights = {.peepholes = peepholes.values, peepholes.gradient, call->accumulate},
        .values = tensors_of(layer, call->inputs[0].data, call->output.data),
        .gradients = tensors_of(layer, call->input_gradients[0].data, call->output_gradient.data),
        .workspace = call->workspace,
    };
}

static void forward(const Layer *layer, const Call *call) {
    Cells job = job_of(layer, call);
    call->backend->step_cells(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Cells job = job_of(layer, call);
    call->backend->step_cells_backward(call->device, &job);
}

static bool setup_cell(Layer *layer, const Setup *setup) {
    const LstmStep *self = layer->state;
    if (!layer_add_inputs(layer, setup, "from", 2, 2))
        return false;
    Shape input = layer->shape, output = layer->inputs[1]->shape, memory = layer->inputs[2]->shape;
    if (input.rank != 2 || memory.rank != 2 || !shape_same_sizes(output, memory) ||
        shape_batch(input) != shape_batch(memory))
        return FAIL_AT(
            setup->error, layer_place(layer, "from"),
            "[lstm_cell] has an input of %s, an output of %s and a memory of %s; all must be flat and of "
            "one batch, and the last two equal",
            shape_text(input).text, shape_text(output).text, shape_text(memory).text);
    return layer_expand(layer, setup,
                        "[route] layers=input,input1 [linear] output=%ld [route] layers=-1,input2 "
                        "[lstm_nonlinear] peepholes=0 order=igfo forget_bias=%.9g",
                        4L * shape_channels(memory), self->forget_bias);
}

const LayerType lstm_nonlinear_layer = {
    .name = "lstm_nonlinear",
    .summary = "takes rows of an LSTM's four gates and memory to its new memory and output, as in Kaldi",
    .options = options,
    .state_size = sizeof(LstmStep),
    .backward_needs_inputs = true,
    .backward_needs_output = true,
    .setup = setup,
    .forward = forward,
    .backward = backward,
};

const LayerType lstm_cell_layer = {
    .name = "lstm_cell",
    .summary = "one step of an LSTM; it gives the new memory and output side by side",
    .options = cell_options,
    .state_size = sizeof(LstmStep),
    .setup = setup_cell,
};
