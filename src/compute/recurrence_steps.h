/* Where each step of a Recurrence lies in its tensors. */
#pragma once

#include "compute/jobs/recurrence.h"

static inline CellRows rows_at(const RecurrenceShape *shape, float *tensor, int64_t step, int64_t width) {
    return (CellRows){tensor ? tensor + step * shape->batch * width : nullptr, width};
}

static inline CellRows from_column(CellRows rows, int64_t column) {
    return (CellRows){rows.data + column, rows.step};
}

/* The last two are scratch memory for backward. The first of them holds one step. */
static inline Cells cells_of_step(const Recurrence *job, int step, float *unprojected_gradients,
                                  void *workspace) {
    const RecurrenceShape *shape = &job->shape;
    int units = shape->cell.units, gates = cell_gates(shape->cell);
    bool remembers = shape->cell.kind == CELL_LSTM;
    Cells cells = {shape->cell, shape->batch, job->cell_weights, .workspace = workspace};
    cells.values = (CellTensors){
        .gates = rows_at(shape, job->gates, step, gates),
        .state_gates = rows_at(shape, job->state_gates, step, gates),
        .previous = rows_at(shape, remembers ? job->memories : job->outputs, step, units),
        .memory = rows_at(shape, job->memories, (int64_t)step + shape->memory_delay, units),
        .output = shape->projects ? rows_at(shape, job->unprojected, step, units)
                                  : rows_at(shape, job->outputs, (int64_t)step + shape->delay, units),
    };
    CellRows memory = rows_at(shape, job->memory_gradients, step % shape->memory_delay, units);
    cells.gradients = (CellTensors){
        .gates = cells.values.gates,
        .state_gates = cells.values.state_gates,
        .previous = remembers ? memory : rows_at(shape, job->output_gradients, step, units),
        .memory = memory,
        .output = shape->projects
                      ? rows_at(shape, unprojected_gradients, 0, units)
                      : rows_at(shape, job->output_gradients, (int64_t)step + shape->delay, units),
    };
    return cells;
}
