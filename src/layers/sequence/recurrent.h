/*
 * What the layers that loop over time share. Their state begins with a Recurrent. Their input is batch x time
 * x features. Further inputs are the outputs, and then the memories, from before the first step.
 */
#pragma once

#include "layers/layer.h"

typedef enum {
    INPUT_WEIGHTS,
    STATE_WEIGHTS,
    INPUT_BIAS,
    STATE_BIAS,
    PROJECTION,
    PROJECTION_BIAS,
    PEEPHOLES,
    WEIGHT_USES
} WeightUse;

typedef enum {
    GIVES_ALL_OUTPUTS,
    GIVES_LAST_OUTPUTS, /* the directions' side by side */
    GIVES_STATES, /* a row for each direction: its last output, and then its last memory if it has one */
} RecurrentResult;

typedef struct {
    RecurrenceShape shape;
    int directions;
    RecurrentResult result;
    int first_state; /* which of the given states is the first direction's */
    /* Where the first direction's weights are. The second's parameters follow in the same order. */
    struct {
        bool present;
        int parameter;
        int64_t offset;
    } weights[WEIGHT_USES];
} Recurrent;

/* Checks the input, and starts a loop of one direction that feeds all of its cell's outputs straight back. */
bool recurrent_start(Layer *layer, const Setup *setup, Cell cell);
/* Adds a matrix of PyTorch's outputs x inputs, or a vector if `inputs` is 0. */
void recurrent_add_weights(Layer *layer, const Setup *setup, WeightUse use, const char *name, int outputs,
                           int inputs);
/* Gives the layer its shape, and notes its work and memory. */
bool recurrent_finish(Layer *layer, const Setup *setup);

void recurrent_prepare(const Layer *layer, const Call *call);
void recurrent_forward(const Layer *layer, const Call *call);
void recurrent_backward(const Layer *layer, const Call *call);
