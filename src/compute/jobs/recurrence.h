/* Recurrent cells: one step of them, and the loop over time. */
#pragma once

#include "compute/tensor.h"

typedef enum { CELL_TANH, CELL_RELU, CELL_GRU, CELL_LSTM } CellKind;

/* A row of gates has `units` values for each gate in turn, in PyTorch's order. */
typedef struct {
    CellKind kind;
    int units;
    float feedback; /* multiplies all that comes from an earlier step */
    float forget_bias;
    bool candidate_second; /* the LSTM's candidate comes before its forget gate */
} Cell;

static inline int cell_gates(Cell cell) {
    return cell.units * (cell.kind == CELL_LSTM ? 4 : cell.kind == CELL_GRU ? 3 : 1);
}

/* Each may be null. */
typedef struct {
    const float *bias, *state_bias;
    const float *peepholes; /* (3, units): for the input, forget and output gates */
    float *peephole_gradient;
    bool accumulate;
} CellWeights;

typedef struct {
    float *data;
    ptrdiff_t step;
} CellRows;

typedef struct {
    CellRows gates;       /* the products, without the biases */
    CellRows state_gates; /* a GRU keeps the state's products apart */
    CellRows scales;      /* optional: three to a row, for an LSTM's input, forget and output gates */
    CellRows previous;    /* an LSTM's memory or a GRU's output, from the step before */
    CellRows memory, output;
} CellTensors;

/* Backward adds to a GRU's `previous` gradient, and writes all others. All but the scales' may replace their
 * values. */
typedef struct {
    Cell cell;
    int64_t rows;
    CellWeights weights;
    CellTensors values, gradients;
    void *workspace;
} Cells;

typedef struct {
    Cell cell;
    int steps, batch;
    int outputs; /* of the projection, or else the cell's units */
    bool projects;
    int first_fed, fed;      /* the outputs that go back into the gates */
    int delay, memory_delay; /* in steps */
    bool training;
} RecurrenceShape;

/* Tensors are (steps, batch, ...). Those with a delay have that many more steps, given, at the start. */
typedef struct {
    RecurrenceShape shape;
    CellWeights cell_weights;
    const float *state_weights;                /* (fed, gates) */
    const float *projection, *projection_bias; /* (units, outputs); the bias may be null */
    float *gates;       /* come with the input's products. Backward turns these two into their gradients */
    float *state_gates; /* the same memory, except for a GRU */
    float *outputs, *memories, *unprojected;
    void *workspace;
    float *prepared; /* what recurrence_prepare wrote, or null */
    /* Backward adds the later steps' share to these. The second has just memory_delay steps, used in turn. */
    float *output_gradients, *memory_gradients;
    bool reaches_start; /* whether the given steps' gradients are wanted */
} Recurrence;

typedef struct {
    size_t workspace, prepared;
} RecurrenceBytes;
