/*
 * Layers that only move values say once which go where. Forward copies them there, and backward copies their
 * gradients back, so one function serves as both.
 */
#pragma once

#include "layers/layer.h"

/* The positions first, first + step, ... of an axis. A step of 0 stands for the whole axis. */
typedef struct {
    int64_t first, count, step;
} Cut;

/*
 * What is taken of `from`, a view of an input, is placed in `to`, a view of the output. The rest of `to` gets
 * `fill`, and the rest of `from` a gradient of 0.
 */
typedef struct {
    View from, to;
    Cut taken[MAX_VIEW_RANK], placed[MAX_VIEW_RANK];
    float fill;
    int input;
    bool again; /* an earlier Move has covered `from`, so this one's gradient is added */
} Move;

static inline bool is_backward(const Call *call) {
    return call->output_gradient.data != nullptr;
}

void move_values(const Call *call, const Move *move);

/* For a layer that is a single Move, with which its state begins. This skips it if no value changes place. */
bool moving_setup(Layer *layer);
void moving_run(const Layer *layer, const Call *call);

/* Sets such a layer up to give this view of its whole input, or just what is `taken` of that. */
bool moving_show(Layer *layer, const Setup *setup, View from);

#define MOVES_WITH(function) .forward = (function), .backward = (function)
