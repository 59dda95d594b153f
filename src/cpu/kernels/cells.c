#include "cpu/kernels/cells.h"

#include "compute/cell_formulas.h"
#include "cpu/kernels/product.h"

/* One vector of units, or fewer, in one row. */
typedef struct {
    int64_t row, unit, count;
    int64_t units; /* from one gate to the next */
    bool fetches;  /* whether the row after it is this task's too */
} Spot;

/* A row is several short runs read side by side, which the hardware is slow to fetch ahead. */
ALWAYS_INLINE float *address(CellRows tensor, Spot at, int gate) {
    float *values = tensor.data + at.row * tensor.step + gate * at.units + at.unit;
    fetch_to_l2(values + at.fetches * tensor.step);
    return values;
}

ALWAYS_INLINE lane load(CellRows tensor, Spot at, int gate) {
    return lane_load_first(address(tensor, at, gate), at.count);
}

ALWAYS_INLINE void store(CellRows tensor, Spot at, int gate, lane value) {
    lane_store_first(address(tensor, at, gate), value, at.count);
}

ALWAYS_INLINE lane weight(const float *weights, Spot at, int gate) {
    return channel_values(weights, gate * at.units + at.unit, at.count, 0);
}

ALWAYS_INLINE lane gate_sum(const Cells *cells, Spot at, int gate) {
    return load(cells->values.gates, at, gate) + weight(cells->weights.bias, at, gate) +
           weight(cells->weights.state_bias, at, gate);
}

/* ---- LSTM ---- */

ALWAYS_INLINE lane scale(CellRows scales, Spot at, int gate) {
    return lane_of(scales.data ? scales.data[at.row * scales.step + gate] : 1);
}

ALWAYS_INLINE LstmInputs lstm_inputs(const Cells *cells, Spot at) {
    const float *peepholes = cells->weights.peepholes;
    CellRows scales = cells->values.scales;
    int swap = cells->cell.candidate_second;
    return (LstmInputs){
        {gate_sum(cells, at, 0), gate_sum(cells, at, 1 + swap) + cells->cell.forget_bias,
         gate_sum(cells, at, 2 - swap), gate_sum(cells, at, 3)},
        {weight(peepholes, at, 0), weight(peepholes, at, 1), .output = weight(peepholes, at, 2)},
        {scale(scales, at, 0), scale(scales, at, 1), .output = scale(scales, at, 2)},
        load(cells->values.previous, at, 0) * cells->cell.feedback,
    };
}

ALWAYS_INLINE void lstm_remember(const Cells *cells, Spot at) {
    store(cells->values.memory, at, 0, lstm_memory(lstm_inputs(cells, at)));
}

ALWAYS_INLINE void add_to(float *sum, lane value) {
    lane_store(sum, lane_load(sum) + value);
}

ALWAYS_INLINE void lstm_backward(const Cells *cells, Spot at, float *peephole_sums, lane scale_sums[3]) {
    const CellTensors *gradients = &cells->gradients;
    LstmInputs of = lstm_gradients(lstm_inputs(cells, at), load(cells->values.memory, at, 0),
                                   load(gradients->output, at, 0), load(gradients->memory, at, 0));
    if (gradients->gates.data) {
        int swap = cells->cell.candidate_second;
        store(gradients->gates, at, 0, of.sums.input);
        store(gradients->gates, at, 1 + swap, of.sums.forget);
        store(gradients->gates, at, 2 - swap, of.sums.candidate);
        store(gradients->gates, at, 3, of.sums.output);
        store(gradients->previous, at, 0, of.memory * cells->cell.feedback);
    }
    if (peephole_sums) {
        add_to(peephole_sums + at.unit, of.peepholes.input);
        add_to(peephole_sums + padded_step(at.units) + at.unit, of.peepholes.forget);
        add_to(peephole_sums + 2 * padded_step(at.units) + at.unit, of.peepholes.output);
    }
    scale_sums[0] += of.scales.input;
    scale_sums[1] += of.scales.forget;
    scale_sums[2] += of.scales.output;
}

/* ---- GRU ---- */

ALWAYS_INLINE GruGates read_gru_gates(CellRows products, const float *bias, Spot at) {
    return (GruGates){load(products, at, 0) + weight(bias, at, 0),
                      load(products, at, 1) + weight(bias, at, 1),
                      load(products, at, 2) + weight(bias, at, 2)};
}

ALWAYS_INLINE void write_gru_gates(CellRows tensor, Spot at, GruGates gates) {
    store(tensor, at, 0, gates.reset);
    store(tensor, at, 1, gates.update);
    store(tensor, at, 2, gates.candidate);
}

ALWAYS_INLINE GruInputs gru_inputs(const Cells *cells, Spot at) {
    return (GruInputs){read_gru_gates(cells->values.gates, cells->weights.bias, at),
                       read_gru_gates(cells->values.state_gates, cells->weights.state_bias, at),
                       load(cells->values.previous, at, 0)};
}

ALWAYS_INLINE void gru_backward(const Cells *cells, Spot at) {
    const CellTensors *gradients = &cells->gradients;
    GruInputs of = gru_gradients(gru_inputs(cells, at), load(gradients->output, at, 0));
    write_gru_gates(gradients->gates, at, of.from_input);
    write_gru_gates(gradients->state_gates, at, of.from_state);
    store(gradients->previous, at, 0, load(gradients->previous, at, 0) + of.state);
}

/* ---- Any cell ---- */

ALWAYS_INLINE void forward_at(const Cells *cells, Spot at) {
    CellRows output = cells->values.output;
    switch (cells->cell.kind) {
    case CELL_TANH: store(output, at, 0, activation_value(ACTIVATION_TANH, gate_sum(cells, at, 0))); break;
    case CELL_RELU: store(output, at, 0, activation_value(ACTIVATION_RELU, gate_sum(cells, at, 0))); break;
    case CELL_GRU: store(output, at, 0, gru_step(gru_inputs(cells, at))); break;
    case CELL_LSTM:
        store(output, at, 0, lstm_output(lstm_inputs(cells, at), load(cells->values.memory, at, 0)));
        break;
    }
}

ALWAYS_INLINE void activation_backward(const Cells *cells, Spot at, Activation activation) {
    store(cells->gradients.gates, at, 0,
          load(cells->gradients.output, at, 0) * activation_slope(activation, gate_sum(cells, at, 0)));
}

ALWAYS_INLINE void backward_at(const Cells *cells, Spot at, float *peephole_sums, lane scale_sums[3]) {
    switch (cells->cell.kind) {
    case CELL_TANH: activation_backward(cells, at, ACTIVATION_TANH); break;
    case CELL_RELU: activation_backward(cells, at, ACTIVATION_RELU); break;
    case CELL_GRU: gru_backward(cells, at); break;
    case CELL_LSTM: lstm_backward(cells, at, peephole_sums, scale_sums); break;
    }
}

ALWAYS_INLINE void along_row(const Cells *cells, int64_t row, bool fetches, Range units,
                             void (*visit)(const Cells *, Spot)) {
    int64_t unit = units.first;
    for (; unit + LANES <= range_end(units); unit += LANES)
        visit(cells, (Spot){row, unit, LANES, cells->cell.units, fetches});
    if (unit < range_end(units))
        visit(cells, (Spot){row, unit, (range_end(units) - unit) % LANES, cells->cell.units});
}

void cells_forward(const Cells *cells, Range rows, Range units) {
    const Cells own = *cells;
    for (int64_t row = rows.first; row < range_end(rows); row++) {
        if (own.cell.kind ==
            CELL_LSTM) /* in one pass, the output's exponentials would wait for the memory's */
            along_row(&own, row, row + 1 < range_end(rows), units, lstm_remember);
        along_row(&own, row, row + 1 < range_end(rows), units, forward_at);
    }
}

static float *sums_in_slot(const Cells *cells, int slot) {
    return cells->weights.peephole_gradient
               ? (float *)cells->workspace + peephole_sums_floats(cells->cell, slot)
               : NULL;
}

void cells_backward(const Cells *cells, Range rows, Range units, int slot) {
    const Cells own = *cells;
    float *peephole_sums = sums_in_slot(cells, slot);
    for (int64_t row = rows.first; row < range_end(rows); row++) {
        lane scale_sums[3] = {0};
        int64_t unit = units.first;
        for (; unit + LANES <= range_end(units); unit += LANES)
            backward_at(&own, (Spot){row, unit, LANES, own.cell.units, row + 1 < range_end(rows)},
                        peephole_sums, scale_sums);
        if (unit < range_end(units))
            backward_at(&own, (Spot){row, unit, (range_end(units) - unit) % LANES, own.cell.units},
                        peephole_sums, scale_sums);
        for (int gate = 0; own.gradients.scales.data && gate < 3; gate++)
            own.gradients.scales.data[row * own.gradients.scales.step + gate] = lane_sum(scale_sums[gate]);
    }
}

void clear_peephole_sums(const Cells *cells, int slots) {
    if (cells->weights.peephole_gradient)
        memset(cells->workspace, 0, (size_t)peephole_sums_floats(cells->cell, slots) * sizeof(float));
}

void gather_peephole_sums(const Cells *cells, int slots) {
    int units = cells->cell.units;
    for (int slot = 0; cells->weights.peephole_gradient && slot < slots; slot++)
        matrix_copy(&(MatrixCopy){3, units, sums_in_slot(cells, slot), padded_step(units),
                                  cells->weights.peephole_gradient, units,
                                  .add = cells->weights.accumulate || slot > 0});
}

/* ---- One step as a primitive ---- */

typedef struct {
    const Cells *job;
    int tasks;
} Work;

static void forward_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    cells_forward(work->job, range_part(work->job->rows, 1, work->tasks, task),
                  (Range){0, work->job->cell.units});
}

static void backward_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    cells_backward(work->job, range_part(work->job->rows, 1, work->tasks, task),
                   (Range){0, work->job->cell.units}, task);
}

static Work work_for(const Device *device, const Cells *job) {
    return (Work){job, task_count(device, 2 * job->rows * cell_gates(job->cell), job->rows)};
}

size_t PRIMITIVE(cells_bytes)(Device *device, const Cell *cell) {
    return (size_t)peephole_sums_floats(*cell, device->sum_slots) * sizeof(float);
}

void PRIMITIVE(step_cells)(Device *device, const Cells *job) {
    Work work = work_for(device, job);
    pool_run(device->pool, work.tasks, forward_task, &work);
}

void PRIMITIVE(step_cells_backward)(Device *device, const Cells *job) {
    Work work = work_for(device, job);
    clear_peephole_sums(job, work.tasks);
    pool_run(device->pool, work.tasks, backward_task, &work);
    gather_peephole_sums(job, work.tasks);
}
