/* One step of recurrent cells, with a thread for each unit of each row. */
#include "cuda/kernels/lanes.h"

typedef struct {
    uint32_t row, unit, units;
} Spot;

FORMULA float *address(CellRows tensor, Spot at, int gate) {
    return tensor.data + at.row * tensor.step + (gate * at.units + at.unit);
}

FORMULA lane load(CellRows tensor, Spot at, int gate) {
    return *address(tensor, at, gate);
}

FORMULA void store(CellRows tensor, Spot at, int gate, lane value) {
    *address(tensor, at, gate) = value;
}

FORMULA lane weight(const float *weights, Spot at, int gate) {
    return weights ? weights[gate * at.units + at.unit] : 0;
}

#include "compute/cell_steps.h"

enum { PEEPHOLE_GATES = 3, MAX_SLOTS = 256, ENOUGH_THREADS = 1 << 17 };

FORMULA Spot spot_at(const Cells *cells, uint32_t index) {
    uint32_t units = (uint32_t)cells->cell.units;
    Spot at = {index / units, index % units, units};
    return at;
}

FORMULA void lstm_forward(const Cells *cells, Spot at) {
    LstmInputs inputs = lstm_inputs(cells, at);
    lane memory = lstm_memory(inputs);
    store(cells->values.memory, at, 0, memory);
    store(cells->values.output, at, 0, lstm_output(inputs, memory));
}

KERNEL(cells_forward_step, Cells, cells) {
    EACH_INDEX (index, cells->rows * cells->cell.units) {
        if (cells->cell.kind == CELL_LSTM)
            lstm_forward(cells, spot_at(cells, index));
        else
            give_output(cells, spot_at(cells, index));
    }
}

/* The rows are dealt to slots. Each has its own share of the peepholes' gradient in the workspace. */
typedef struct {
    Cells cells;
    uint32_t slots;
} SlottedCells;

FORMULA void lstm_backward_in_slot(const Cells *cells, Spot slot, uint32_t slots) {
    LstmGates sums = {};
    for (Spot at = slot; at.row < cells->rows; at.row += slots) {
        LstmGates of = lstm_backward(cells, at).peepholes;
        sums.input += of.input;
        sums.forget += of.forget;
        sums.output += of.output;
    }
    if (!cells->weights.peephole_gradient)
        return;
    CellRows shares = {(float *)cells->workspace, (ptrdiff_t)PEEPHOLE_GATES * slot.units};
    *address(shares, slot, 0) += sums.input;
    *address(shares, slot, 1) += sums.forget;
    *address(shares, slot, 2) += sums.output;
}

KERNEL(cells_backward_step, SlottedCells, job) {
    const Cells *cells = &job->cells;
    EACH_INDEX (index, job->slots * cells->cell.units) {
        if (cells->cell.kind == CELL_LSTM)
            lstm_backward_in_slot(cells, spot_at(cells, index), job->slots);
        else
            backward_without_memory(cells, spot_at(cells, index));
    }
}

KERNEL(sum_scale_gradients, Cells, cells) {
    EACH_WARP_INDEX (row, cells->rows) {
        LstmGates sums = {};
        for (Spot at = {row, threadIdx.x % WARP, (uint32_t)cells->cell.units}; at.unit < at.units;
             at.unit += WARP) {
            LstmGates of = lstm_gradients_at(cells, at).scales;
            sums.input += of.input;
            sums.forget += of.forget;
            sums.output += of.output;
        }
        float input = warp_sum(sums.input), forget = warp_sum(sums.forget), output = warp_sum(sums.output);
        float *gradients = cells->gradients.scales.data + row * cells->gradients.scales.step;
        if (threadIdx.x % WARP == 0) {
            gradients[0] = input;
            gradients[1] = forget;
            gradients[2] = output;
        }
    }
}

KERNEL(sum_peephole_slots, SlottedCells, job) {
    const CellWeights *weights = &job->cells.weights;
    uint32_t count = PEEPHOLE_GATES * (uint32_t)job->cells.cell.units;
    EACH_INDEX (index, count) {
        float sum = weights->accumulate ? weights->peephole_gradient[index] : 0;
        for (uint32_t slot = 0; slot < job->slots; slot++)
            sum += ((const float *)job->cells.workspace)[slot * count + index];
        weights->peephole_gradient[index] = sum;
    }
}

static int64_t most_slots(const Cell *cell) {
    return MIN(divide_up(ENOUGH_THREADS, cell->units), (int64_t)MAX_SLOTS);
}

static size_t slot_bytes(const Cell *cell, int64_t slots) {
    return (size_t)(slots * PEEPHOLE_GATES * cell->units) * sizeof(float);
}

static SlottedCells slotted(const Cells *cells) {
    int64_t slots =
        cells->weights.peephole_gradient ? MIN(cells->rows, most_slots(&cells->cell)) : cells->rows;
    SlottedCells job = {*cells, (uint32_t)slots};
    return job;
}

void clear_peephole_slots(Device *device, const Cells *cells) {
    Clear clear = {cells->workspace, slot_bytes(&cells->cell, slotted(cells).slots)};
    if (cells->weights.peephole_gradient)
        cuda_clear(device, &clear);
}

void differentiate_cells(Device *device, const Cells *cells) {
    SlottedCells job = slotted(cells);
    LAUNCH(device, cells_backward_step, blocks_for(device, (int64_t)job.slots * cells->cell.units), &job);
}

void gather_peephole_slots(Device *device, const Cells *cells) {
    SlottedCells job = slotted(cells);
    if (cells->weights.peephole_gradient)
        LAUNCH(device, sum_peephole_slots, blocks_for(device, (int64_t)PEEPHOLE_GATES * cells->cell.units),
               &job);
}

size_t cuda_cells_bytes(Device *, const Cell *cell) {
    return cell->kind == CELL_LSTM ? slot_bytes(cell, most_slots(cell)) : 0;
}

void cuda_step_cells(Device *device, const Cells *job) {
    LAUNCH(device, cells_forward_step, blocks_for(device, job->rows * job->cell.units), job);
}

/* The scales come first, since the other gradients may replace the values that theirs are made from. */
void cuda_step_cells_backward(Device *device, const Cells *job) {
    if (job->gradients.scales.data)
        LAUNCH(device, sum_scale_gradients, blocks_for(device, job->rows * WARP), job);
    clear_peephole_slots(device, job);
    differentiate_cells(device, job);
    gather_peephole_slots(device, job);
}
