/*
 * One step of each recurrent cell, and its gradients, which come in the same struct as its inputs. A back end
 * includes this after it has defined `lane`.
 */
#pragma once

#include "compute/formulas.h"

/* ---- LSTM, with Kaldi's peepholes and scales. The candidate has neither ---- */

typedef struct {
    lane input, forget, candidate, output;
} LstmGates;

typedef struct {
    LstmGates sums, peepholes, scales;
    lane memory;
} LstmInputs;

/* The output gate sees the new memory, and the others the old. */
FORMULA LstmGates lstm_gates(LstmInputs in, lane memory) {
    return (LstmGates){logistic(in.sums.input + in.peepholes.input * in.memory),
                       logistic(in.sums.forget + in.peepholes.forget * in.memory),
                       hyperbolic_tangent(in.sums.candidate),
                       logistic(in.sums.output + in.peepholes.output * memory)};
}

FORMULA lane lstm_memory(LstmInputs in) {
    LstmGates gates = lstm_gates(in, in.memory);
    return in.scales.forget * gates.forget * in.memory + in.scales.input * gates.input * gates.candidate;
}

FORMULA lane lstm_output(LstmInputs in, lane memory) {
    return in.scales.output * lstm_gates(in, memory).output * hyperbolic_tangent(memory);
}

FORMULA LstmInputs lstm_gradients(LstmInputs in, lane memory, lane of_output, lane of_memory) {
    LstmGates gates = lstm_gates(in, memory);
    lane squashed = hyperbolic_tangent(memory);
    LstmInputs of = {};
    of.scales.output = of_output * gates.output * squashed;
    of.sums.output = of.scales.output * in.scales.output * (1 - gates.output);
    of_memory += of_output * in.scales.output * gates.output * (1 - squashed * squashed) +
                 of.sums.output * in.peepholes.output;
    of.scales.input = of_memory * gates.input * gates.candidate;
    of.scales.forget = of_memory * gates.forget * in.memory;
    of.sums.input = of.scales.input * in.scales.input * (1 - gates.input);
    of.sums.forget = of.scales.forget * in.scales.forget * (1 - gates.forget);
    of.sums.candidate = of_memory * in.scales.input * gates.input * (1 - gates.candidate * gates.candidate);
    of.peepholes.input = of.sums.input * in.memory;
    of.peepholes.forget = of.sums.forget * in.memory;
    of.peepholes.output = of.sums.output * memory;
    of.memory = of_memory * in.scales.forget * gates.forget + of.sums.input * in.peepholes.input +
                of.sums.forget * in.peepholes.forget;
    return of;
}

/* ---- GRU. As in PyTorch, the reset gate acts after the state's product ---- */

typedef struct {
    lane reset, update, candidate;
} GruGates;

typedef struct {
    GruGates from_input, from_state;
    lane state;
} GruInputs;

FORMULA GruGates gru_gates(GruInputs in) {
    lane reset = logistic(in.from_input.reset + in.from_state.reset);
    return (GruGates){reset, logistic(in.from_input.update + in.from_state.update),
                      hyperbolic_tangent(in.from_input.candidate + reset * in.from_state.candidate)};
}

FORMULA lane gru_step(GruInputs in) {
    GruGates gates = gru_gates(in);
    return gates.candidate + gates.update * (in.state - gates.candidate);
}

FORMULA GruInputs gru_gradients(GruInputs in, lane of_output) {
    GruGates gates = gru_gates(in);
    lane candidate = of_output * (1 - gates.update) * (1 - gates.candidate * gates.candidate);
    lane reset = candidate * in.from_state.candidate * gates.reset * (1 - gates.reset);
    lane update = of_output * (in.state - gates.candidate) * gates.update * (1 - gates.update);
    return (GruInputs){
        {reset, update, candidate}, {reset, update, candidate * gates.reset}, of_output * gates.update};
}
