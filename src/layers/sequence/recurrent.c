/*
 * The loop reads a copy with time first, reversed for the second direction. Then each step's rows lie
 * together, and every product that need not wait for a step is one product for all steps.
 */
#include "layers/sequence/recurrent.h"

#include "base/numbers.h"
#include "layers/copying.h"

enum { SEQUENCE, FIRST_OUTPUT, FIRST_MEMORY }; /* the inputs */

bool recurrent_start(Layer *layer, const Setup *setup, Cell cell) {
    Shape input = layer->inputs[SEQUENCE]->shape;
    if (!layer_check_rank(layer, setup, 3, 3, "time x features"))
        return false;
    *(Recurrent *)layer->state = (Recurrent){
        .shape = {cell, input.sizes[1], input.sizes[0], .outputs = cell.units, .fed = cell.units, .delay = 1,
                  .memory_delay = 1, .training = setup->training},
        .directions = 1,
    };
    return true;
}

void recurrent_add_weights(Layer *layer, const Setup *setup, WeightUse use, const char *name, int outputs,
                           int inputs) {
    Recurrent *self = layer->state;
    if (!self->weights[use].present)
        self->weights[use].parameter = layer->parameter_count;
    self->weights[use].present = true;
    float bound = 1 / sqrtf((float)self->shape.cell.units); /* as in PyTorch */
    Parameter parameter = {
        .role = PARAMETER_BIAS, .shape = {inputs ? 2 : 1, {outputs, inputs}, false}, .bound = bound};
    if (inputs && use != PEEPHOLES) {
        parameter.role = PARAMETER_WEIGHT;
        parameter.outputs = outputs;
        parameter.inputs = inputs;
    }
    layer_add_parameter(layer, setup, name, parameter);
}

/* ---- Memory ---- */

/* One direction's tensors. Without memory, only `floats` is set. */
typedef struct {
    float *inputs, *gates, *state_gates, *outputs, *memories, *unprojected;
    int64_t floats;
} History;

/* What backward needs besides. */
typedef struct {
    float *outputs, *memories, *ones;
    int64_t floats;
} Gradients;

static float *take(float *memory, int64_t *used, int64_t floats) {
    int64_t first = *used;
    *used += round_up(floats, PARAMETER_ALIGNMENT);
    return memory && floats > 0 ? memory + first : nullptr;
}

static int64_t row_count(const RecurrenceShape *shape, int delay) {
    return ((int64_t)shape->steps + delay) * shape->batch;
}

static int input_count(const Layer *layer) {
    return shape_channels(layer->inputs[SEQUENCE]->shape);
}

static History history_in(const Layer *layer, float *memory) {
    const RecurrenceShape *shape = layer->state;
    int64_t rows = row_count(shape, 0);
    Cell cell = shape->cell;
    History history = {};
    int64_t *used = &history.floats;
    history.inputs = take(memory, used, rows * input_count(layer));
    history.gates = take(memory, used, rows * cell_gates(cell));
    history.state_gates = cell.kind == CELL_GRU ? take(memory, used, rows * cell_gates(cell)) : history.gates;
    history.outputs = take(memory, used, row_count(shape, shape->delay) * shape->outputs);
    history.memories =
        take(memory, used, cell.kind == CELL_LSTM ? row_count(shape, shape->memory_delay) * cell.units : 0);
    history.unprojected = take(memory, used, shape->projects ? rows * cell.units : 0);
    return history;
}

static Gradients gradients_in(const RecurrenceShape *shape, float *memory) {
    Gradients gradients = {};
    int64_t memories =
        shape->cell.kind == CELL_LSTM ? (int64_t)shape->memory_delay * shape->batch * shape->cell.units : 0;
    gradients.outputs = take(memory, &gradients.floats, row_count(shape, shape->delay) * shape->outputs);
    gradients.memories = take(memory, &gradients.floats, memories);
    gradients.ones = take(memory, &gradients.floats, row_count(shape, 0));
    return gradients;
}

static Shape result_shape(const Recurrent *self) {
    const RecurrenceShape *shape = &self->shape;
    int features = self->directions * shape->outputs,
        memories = shape->cell.kind == CELL_LSTM ? shape->cell.units : 0;
    switch (self->result) {
    case GIVES_LAST_OUTPUTS: return (Shape){2, {shape->batch, features}, false};
    case GIVES_STATES: return (Shape){3, {shape->batch, self->directions, shape->outputs + memories}, false};
    default: return (Shape){3, {shape->batch, shape->steps, features}, false};
    }
}

bool recurrent_finish(Layer *layer, const Setup *setup) {
    const Recurrent *self = layer->state;
    const RecurrenceShape *shape = &self->shape;
    double rows = (double)row_count(shape, 0), gates = cell_gates(shape->cell);
    if (rows * MAX(gates, shape->outputs) > MAX_TENSOR_VALUES)
        return FAIL_AT(
            setup->error, layer->section->place,
            "[%s] would keep %.3g values, and the limit is %.3g; use a smaller batch or fewer steps",
            layer->type->name, rows * MAX(gates, shape->outputs), (double)MAX_TENSOR_VALUES);
    layer->shape = result_shape(self);
    RecurrenceBytes bytes = setup->device->backend->recurrence_bytes(setup->device, shape);
    size_t history = (size_t)history_in(layer, nullptr).floats * sizeof(float);
    size_t gradients = (size_t)gradients_in(shape, nullptr).floats * sizeof(float);
    layer->saved_bytes = setup->training ? self->directions * history : history;
    layer->workspace_bytes = (setup->training ? gradients : 0) + bytes.workspace;
    layer->prepared_bytes = self->directions * bytes.prepared;
    double projection = shape->projects ? (double)shape->cell.units * shape->outputs : 0;
    layer->flops =
        2 * self->directions * rows * (gates * ((double)input_count(layer) + shape->fed) + projection);
    return true;
}

/* ---- One direction ---- */

typedef struct {
    const Layer *layer;
    const Call *call;
    const Recurrent *self;
    int index;
    History history;
} Direction;

static Direction direction_of(const Layer *layer, const Call *call, int index) {
    const Recurrent *self = layer->state;
    float *saved = call->saved;
    if (self->shape.training)
        saved += index * history_in(layer, nullptr).floats;
    return (Direction){layer, call, self, index, history_in(layer, saved)};
}

static ParameterData weights_for(const Direction *direction, WeightUse use) {
    const Recurrent *self = direction->self;
    if (!self->weights[use].present)
        return (ParameterData){};
    int first = direction->index * direction->layer->own_parameter_count / self->directions;
    ParameterData data = direction->call->parameters[first + self->weights[use].parameter];
    int64_t offset = self->weights[use].offset;
    return (ParameterData){data.values + offset, data.gradient ? data.gradient + offset : nullptr};
}

static Recurrence job_of(const Direction *direction) {
    const Call *call = direction->call;
    const History *history = &direction->history;
    const Recurrent *self = direction->self;
    ParameterData peepholes = weights_for(direction, PEEPHOLES);
    size_t prepared_floats = direction->layer->prepared_bytes / self->directions / sizeof(float);
    return (Recurrence){
        .shape = self->shape,
        .cell_weights = {weights_for(direction, INPUT_BIAS).values, weights_for(direction, STATE_BIAS).values,
                         peepholes.values, peepholes.gradient, call->accumulate},
        .state_weights = weights_for(direction, STATE_WEIGHTS).values,
        .projection = weights_for(direction, PROJECTION).values,
        .projection_bias = weights_for(direction, PROJECTION_BIAS).values,
        .gates = history->gates,
        .state_gates = history->state_gates,
        .outputs = history->outputs,
        .memories = history->memories,
        .unprojected = history->unprojected,
        .workspace = call->workspace,
        .prepared = call->prepared ? (float *)call->prepared + direction->index * prepared_floats : nullptr,
    };
}

/* Some steps of one of the loop's tensors. */
static View steps_view(const Direction *direction, int64_t first, int64_t count, int64_t width) {
    int64_t batch = direction->self->shape.batch;
    return (View){3, {count, batch, width}, {batch * width, width, 1}, first * batch * width};
}

/* A tensor of the net, in the order that the loop visits it. One of rank 2 is a single step. */
static View visited(const Direction *direction, Shape shape) {
    View view = shape.rank == 2 ? view_insert(view_of(shape), 0, 1) : view_move(view_of(shape), 1, 0);
    return direction->index ? view_narrow(view, 0, view.sizes[0] - 1, view.sizes[0], -1) : view;
}

/* With GIVES_STATES, some columns of the direction's row, as a single step. */
static View final_state_view(const Direction *direction, int first, int count) {
    View row = view_select(view_of(direction->layer->shape), 1, direction->index);
    return view_insert(view_narrow(row, 1, first, count, 1), 0, 1);
}

static View result_view(const Direction *direction) {
    int outputs = direction->self->shape.outputs;
    if (direction->self->result == GIVES_STATES)
        return final_state_view(direction, 0, outputs);
    return view_narrow(visited(direction, direction->layer->shape), 2, direction->index * outputs, outputs,
                       1);
}

static bool gives_memory(const Direction *direction) {
    return direction->self->result == GIVES_STATES && direction->self->shape.cell.kind == CELL_LSTM;
}

/* The part of the loop's outputs that makes the result. */
static View kept_view(const Direction *direction) {
    const RecurrenceShape *shape = &direction->self->shape;
    int count = direction->self->result == GIVES_ALL_OUTPUTS ? shape->steps : 1;
    return steps_view(direction, (int64_t)shape->delay + shape->steps - count, count, shape->outputs);
}

static View state_view(const Direction *direction, int input) {
    Shape shape = direction->layer->inputs[input]->shape;
    int64_t width = shape_channels(shape);
    return (View){3,
                  {1, shape_batch(shape), width},
                  {0, shape_sample_count(shape), 1},
                  (direction->self->first_state + direction->index) * width};
}

static void load_state(const Direction *direction, int input, float *to, int delay, int width) {
    View start = steps_view(direction, 0, delay, width);
    if (input < direction->layer->input_count)
        copy_view(direction->call, direction->call->inputs[input].data, state_view(direction, input), to,
                  start);
    else if (to)
        fill_view(direction->call, 0, to, start);
}

void recurrent_prepare(const Layer *layer, const Call *call) {
    for (int index = 0; index < ((const Recurrent *)layer->state)->directions; index++) {
        Direction direction = direction_of(layer, call, index);
        Recurrence job = job_of(&direction);
        call->backend->recurrence_prepare(call->device, &job);
    }
}

static void run_forward(const Direction *direction) {
    const Call *call = direction->call;
    const History *history = &direction->history;
    const RecurrenceShape *shape = &direction->self->shape;
    int inputs = input_count(direction->layer);
    copy_view(call, call->inputs[SEQUENCE].data,
              visited(direction, direction->layer->inputs[SEQUENCE]->shape), history->inputs,
              steps_view(direction, 0, shape->steps, inputs));
    call->backend->matmul(
        call->device, &(Matmul){(int)row_count(shape, 0), cell_gates(shape->cell), inputs, history->inputs,
                                weights_for(direction, INPUT_WEIGHTS).values, history->gates, .alpha = 1});
    load_state(direction, FIRST_OUTPUT, history->outputs, shape->delay, shape->outputs);
    load_state(direction, FIRST_MEMORY, history->memories, shape->memory_delay, shape->cell.units);
    Recurrence job = job_of(direction);
    call->backend->recur(call->device, &job);
    copy_view(call, history->outputs, kept_view(direction), call->output.data, result_view(direction));
    if (gives_memory(direction))
        copy_view(call, history->memories, steps_view(direction, shape->steps, 1, shape->cell.units),
                  call->output.data, final_state_view(direction, shape->outputs, shape->cell.units));
}

void recurrent_forward(const Layer *layer, const Call *call) {
    for (int index = 0; index < ((const Recurrent *)layer->state)->directions; index++) {
        Direction direction = direction_of(layer, call, index);
        run_forward(&direction);
    }
}

/* ---- Backward ---- */

/* The gradient of weights that took `inputs` to `results`, over all steps. A bias has an input of ones. */
static void weight_gradient(const Direction *direction, WeightUse use, CellRows inputs, int count,
                            CellRows results, float scale) {
    const Call *call = direction->call;
    float *gradient = weights_for(direction, use).gradient;
    if (gradient)
        call->backend->matmul(call->device,
                              &(Matmul){count, (int)results.step, (int)row_count(&direction->self->shape, 0),
                                        inputs.data, results.data, gradient, .transpose_a = true,
                                        .alpha = scale, .beta = call->accumulate, .a_step = inputs.step});
}

static void weight_gradients(const Direction *direction, const Gradients *gradients) {
    const History *history = &direction->history;
    const RecurrenceShape *shape = &direction->self->shape;
    int inputs = input_count(direction->layer), units = shape->cell.units;
    CellRows gates = {history->gates, cell_gates(shape->cell)},
             state_gates = {history->state_gates, gates.step};
    CellRows projected = {gradients->outputs + steps_view(direction, shape->delay, 0, shape->outputs).offset,
                          shape->outputs};
    CellRows ones = {gradients->ones, 1}, fed = {history->outputs + shape->first_fed, shape->outputs};
    weight_gradient(direction, INPUT_BIAS, ones, 1, gates, 1);
    weight_gradient(direction, STATE_BIAS, ones, 1, state_gates, 1);
    weight_gradient(direction, PROJECTION_BIAS, ones, 1, projected, 1);
    weight_gradient(direction, INPUT_WEIGHTS, (CellRows){history->inputs, inputs}, inputs, gates, 1);
    weight_gradient(direction, STATE_WEIGHTS, fed, shape->fed, state_gates, shape->cell.feedback);
    weight_gradient(direction, PROJECTION, (CellRows){history->unprojected, units}, units, projected, 1);
}

/* It takes the place of the copy of the input, so it comes last. */
static void sequence_gradient(const Direction *direction) {
    const Call *call = direction->call;
    const History *history = &direction->history;
    const RecurrenceShape *shape = &direction->self->shape;
    int inputs = input_count(direction->layer);
    call->backend->matmul(call->device,
                          &(Matmul){(int)row_count(shape, 0), inputs, cell_gates(shape->cell), history->gates,
                                    weights_for(direction, INPUT_WEIGHTS).values, history->inputs,
                                    .transpose_b = true, .alpha = 1});
    (direction->index ? add_view : copy_view)(
        call, history->inputs, steps_view(direction, 0, shape->steps, inputs),
        call->input_gradients[SEQUENCE].data, visited(direction, direction->layer->inputs[SEQUENCE]->shape));
}

static void state_gradient(const Direction *direction, int input, const float *from, int width) {
    float *to = direction->call->input_gradients[input].data;
    if (!to)
        return;
    if (direction->index == 0) /* the states of the other levels of a stack have none here */
        fill_view(direction->call, 0, to, view_of(direction->layer->inputs[input]->shape));
    copy_view(direction->call, from, steps_view(direction, 0, 1, width), to, state_view(direction, input));
}

static void run_backward(const Direction *direction, const Gradients *gradients) {
    const Call *call = direction->call;
    const RecurrenceShape *shape = &direction->self->shape;
    View kept = kept_view(direction);
    fill_view(call, 0, gradients->outputs, (View){1, {kept.offset}, {1}});
    copy_view(call, call->output_gradient.data, result_view(direction), gradients->outputs, kept);
    View memories = steps_view(direction, 0, shape->memory_delay, shape->cell.units);
    if (gives_memory(direction))
        copy_view(call, call->output_gradient.data,
                  final_state_view(direction, shape->outputs, shape->cell.units), gradients->memories,
                  memories);
    else if (gradients->memories)
        fill_view(call, 0, gradients->memories, memories);
    Recurrence job = job_of(direction);
    job.workspace = (float *)call->workspace + gradients->floats;
    job.output_gradients = gradients->outputs;
    job.memory_gradients = gradients->memories;
    job.reaches_start = call->input_gradients[FIRST_OUTPUT].data != nullptr;
    call->backend->recur_backward(call->device, &job);
    weight_gradients(direction, gradients);
    state_gradient(direction, FIRST_OUTPUT, gradients->outputs, shape->outputs);
    state_gradient(direction, FIRST_MEMORY, gradients->memories, shape->cell.units);
    if (call->input_gradients[SEQUENCE].data)
        sequence_gradient(direction);
}

void recurrent_backward(const Layer *layer, const Call *call) {
    const Recurrent *self = layer->state;
    Gradients gradients = gradients_in(&self->shape, call->workspace);
    fill_view(call, 1, gradients.ones, (View){1, {row_count(&self->shape, 0)}, {1}});
    for (int index = 0; index < self->directions; index++) {
        Direction direction = direction_of(layer, call, index);
        run_backward(&direction, &gradients);
    }
}
