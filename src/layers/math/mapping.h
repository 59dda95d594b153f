/*
 * For layers that are one Map. Their state begins with it, and setup fills in all but the tensors' addresses.
 * An operand with a view stands for the layer's next input, or after the last for its parameter. One without
 * is a constant.
 */
#pragma once

#include "layers/layer.h"

/* Adds the layers of from=, and gives the layer the shape that all inputs broadcast to. */
bool layer_broadcast_inputs(Layer *layer, const Setup *setup, int least, int most);

/* Starts the layer's Map afresh: this formula of its first inputs, into its shape. */
Map *layer_start_map(Layer *layer, Formula formula, int inputs);

/* Consecutive values along one axis of a shape, which repeat along the others. */
View view_along(Shape shape, int axis);

/* The layer's Map with the call's tensors. */
Map bound_map(const Layer *layer, const Call *call);

void mapping_forward(const Layer *layer, const Call *call);
void mapping_backward(const Layer *layer, const Call *call);

static inline void run_map(const Call *call, const Map *job) {
    call->backend->map(call->device, job);
}

static inline void run_map_backward(const Call *call, const Map *job) {
    call->backend->map_backward(call->device, job);
}

/* A fill_table: 0, 1, 2, ... */
void fill_with_indices(const Layer *layer, void *table);
