/*
 * For layers that are one Map. Their state begins with it, and setup fills in all but the tensors' addresses.
 * An operand with a view stands for the layer's next input, or after the last for its parameter. One without
 * is a constant.
 */
#pragma once

#include "layers/layer.h"

/* Adds the layers of from=, which must be this many, and gives the layer the shape that all inputs broadcast
 * to. */
bool layer_broadcast_inputs(Layer *layer, const Setup *setup, int least, int most);

/* Refuses the first of these keys that is given. The list ends with NULL. */
bool layer_refuse_keys(const Layer *layer, const Setup *setup, const char *const *keys, const char *why);
#define REFUSE_KEYS(layer, setup, why, ...) \
    layer_refuse_keys(layer, setup, (const char *const[]){__VA_ARGS__, NULL}, why)

/* Starts the layer's Map afresh: this formula of its first inputs, into its shape. */
Map *layer_start_map(Layer *layer, Formula formula, int inputs);

/* The axis that a key names, or without it that of the channels: 1 at rank 4, and else the last. */
bool layer_read_channel_axis(const Layer *layer, const Setup *setup, int given, int *axis);
#define CHANNEL_AXIS_OPTION(Struct, what)                           \
    INT_OPTION(Struct, axis, .min = -MAX_RANK, .max = MAX_RANK - 1, \
               .fallback_help = "1 for an image, or else the last", .help = (what))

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
