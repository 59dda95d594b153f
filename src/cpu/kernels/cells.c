#include "cpu/kernels/cells.h"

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

#include "compute/cell_steps.h"

ALWAYS_INLINE void lstm_remember(const Cells *cells, Spot at) {
    store(cells->values.memory, at, 0, lstm_memory(lstm_inputs(cells, at)));
}

ALWAYS_INLINE void add_to(float *sum, lane value) {
    lane_store(sum, lane_load(sum) + value);
}

ALWAYS_INLINE void differentiate_at(const Cells *cells, Spot at, float *peephole_sums, lane scale_sums[3]) {
    if (cells->cell.kind != CELL_LSTM) {
        backward_without_memory(cells, at);
        return;
    }
    LstmInputs of = lstm_backward(cells, at);
    if (peephole_sums) {
        add_to(peephole_sums + at.unit, of.peepholes.input);
        add_to(peephole_sums + padded_step(at.units) + at.unit, of.peepholes.forget);
        add_to(peephole_sums + 2 * padded_step(at.units) + at.unit, of.peepholes.output);
    }
    scale_sums[0] += of.scales.input;
    scale_sums[1] += of.scales.forget;
    scale_sums[2] += of.scales.output;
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
        along_row(&own, row, row + 1 < range_end(rows), units, give_output);
    }
}

static float *sums_in_slot(const Cells *cells, int slot) {
    return cells->weights.peephole_gradient
               ? (float *)cells->workspace + peephole_sums_floats(cells->cell, slot)
               : nullptr;
}

void cells_backward(const Cells *cells, Range rows, Range units, int slot) {
    const Cells own = *cells;
    float *peephole_sums = sums_in_slot(cells, slot);
    for (int64_t row = rows.first; row < range_end(rows); row++) {
        lane scale_sums[3] = {};
        int64_t unit = units.first;
        for (; unit + LANES <= range_end(units); unit += LANES)
            differentiate_at(&own, (Spot){row, unit, LANES, own.cell.units, row + 1 < range_end(rows)},
                             peephole_sums, scale_sums);
        if (unit < range_end(units))
            differentiate_at(&own, (Spot){row, unit, (range_end(units) - unit) % LANES, own.cell.units},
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

static void forward_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    cells_forward(work->job, range_part(work->job->rows, 1, work->tasks, task),
                  (Range){0, work->job->cell.units});
}

static void backward_task(void *context, int task, [[maybe_unused]] int thread) {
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
