/*
 * The cells' formulas on a job's tensors. Before it includes this, a back end defines a Spot, which is a lane
 * of units in a `row`, and how to `load` and `store` a gate there and to read an optional `weight`.
 */
#pragma once

#include "compute/cell_formulas.h"
#include "compute/jobs/recurrence.h"

FORMULA lane gate_sum(const Cells *cells, Spot at, int gate) {
    return load(cells->values.gates, at, gate) + weight(cells->weights.bias, at, gate) +
           weight(cells->weights.state_bias, at, gate);
}

/* ---- LSTM ---- */

FORMULA lane scale(CellRows scales, Spot at, int gate) {
    return lane_of(scales.data ? scales.data[at.row * scales.step + gate] : 1);
}

FORMULA LstmInputs lstm_inputs(const Cells *cells, Spot at) {
    const float *peepholes = cells->weights.peepholes;
    CellRows scales = cells->values.scales;
    int swap = cells->cell.candidate_second;
    return (LstmInputs){
        {gate_sum(cells, at, 0), gate_sum(cells, at, 1 + swap) + cells->cell.forget_bias,
         gate_sum(cells, at, 2 - swap), gate_sum(cells, at, 3)},
        {weight(peepholes, at, 0), weight(peepholes, at, 1), lane_of(0), weight(peepholes, at, 2)},
        {scale(scales, at, 0), scale(scales, at, 1), lane_of(0), scale(scales, at, 2)},
        load(cells->values.previous, at, 0) * cells->cell.feedback,
    };
}

FORMULA LstmInputs lstm_gradients_at(const Cells *cells, Spot at) {
    return lstm_gradients(lstm_inputs(cells, at), load(cells->values.memory, at, 0),
                          load(cells->gradients.output, at, 0), load(cells->gradients.memory, at, 0));
}

/* It leaves the gradients of the peepholes and the scales for the caller to sum. */
FORMULA LstmInputs lstm_backward(const Cells *cells, Spot at) {
    const CellTensors *gradients = &cells->gradients;
    LstmInputs of = lstm_gradients_at(cells, at);
    if (gradients->gates.data) {
        int swap = cells->cell.candidate_second;
        store(gradients->gates, at, 0, of.sums.input);
        store(gradients->gates, at, 1 + swap, of.sums.forget);
        store(gradients->gates, at, 2 - swap, of.sums.candidate);
        store(gradients->gates, at, 3, of.sums.output);
        store(gradients->previous, at, 0, of.memory * cells->cell.feedback);
    }
    return of;
}

/* ---- GRU ---- */

FORMULA GruGates read_gru_gates(CellRows products, const float *bias, Spot at) {
    return (GruGates){load(products, at, 0) + weight(bias, at, 0),
                      load(products, at, 1) + weight(bias, at, 1),
                      load(products, at, 2) + weight(bias, at, 2)};
}

FORMULA void write_gru_gates(CellRows tensor, Spot at, GruGates gates) {
    store(tensor, at, 0, gates.reset);
    store(tensor, at, 1, gates.update);
    store(tensor, at, 2, gates.candidate);
}

FORMULA GruInputs gru_inputs(const Cells *cells, Spot at) {
    return (GruInputs){read_gru_gates(cells->values.gates, cells->weights.bias, at),
                       read_gru_gates(cells->values.state_gates, cells->weights.state_bias, at),
                       load(cells->values.previous, at, 0)};
}

FORMULA void gru_backward(const Cells *cells, Spot at) {
    const CellTensors *gradients = &cells->gradients;
    GruInputs of = gru_gradients(gru_inputs(cells, at), load(gradients->output, at, 0));
    write_gru_gates(gradients->gates, at, of.from_input);
    write_gru_gates(gradients->state_gates, at, of.from_state);
    store(gradients->previous, at, 0, load(gradients->previous, at, 0) + of.state);
}

/* ---- Any cell ---- */

/* An LSTM's new memory is in place already. */
FORMULA void give_output(const Cells *cells, Spot at) {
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

FORMULA void activation_backward(const Cells *cells, Spot at, Activation activation) {
    store(cells->gradients.gates, at, 0,
          load(cells->gradients.output, at, 0) * activation_slope(activation, gate_sum(cells, at, 0)));
}

FORMULA void backward_without_memory(const Cells *cells, Spot at) {
    if (cells->cell.kind == CELL_GRU)
        gru_backward(cells, at);
    else if (cells->cell.kind == CELL_TANH)
        activation_backward(cells, at, ACTIVATION_TANH);
    else
        activation_backward(cells, at, ACTIVATION_RELU);
}
