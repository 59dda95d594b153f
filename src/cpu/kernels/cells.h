/* One step of recurrent cells on one thread. */
#pragma once

#include "compute/jobs/recurrence.h"
#include "cpu/kernels/region.h"

void cells_forward(const Cells *cells, Range rows, Range units) PER_ISA(cells_forward);
/* Each task has a `slot` of its own in the workspace, for its share of the peepholes' gradient. */
void cells_backward(const Cells *cells, Range rows, Range units, int slot) PER_ISA(cells_backward);

/* Come before and after all calls of cells_backward. */
void clear_peephole_sums(const Cells *cells, int slots) PER_ISA(clear_peephole_sums);
void gather_peephole_sums(const Cells *cells, int slots) PER_ISA(gather_peephole_sums);

static inline int64_t peephole_sums_floats(Cell cell, int slots) {
    return 3 * padded_step(cell.units) * slots;
}
