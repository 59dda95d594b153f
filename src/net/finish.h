/*
 * What follows a layer's own work: bias or batch norm, residual, activation, pool. None of it is a pass over
 * memory if it can be left to a Source or a Sink.
 *
 * In prediction the layer's Sink does it all. In training, batch norm needs the whole batch first, so the
 * Sink only gathers sums and the raw result z is all that is stored: readers normalise and activate as they
 * read. Backward mirrors this. The last reader to write the gradient also gates it and gathers sums, and the
 * layer applies the norm's backward formula as it reads.
 */
#pragma once

#include "net/graph.h"

/* Runs a primitive, except in a rehearsal. The buffers that its arguments use are noted either way. */
#define LAUNCH(net, primitive, ...)                          \
    ((net)->arena.rehearsing ? skip_launch(net, __VA_ARGS__) \
                             : (net)->device->backend->primitive((net)->device, __VA_ARGS__))

static inline void skip_launch(const Net *, ...) {
}

/* The size of Node.norm. */
size_t finish_norm_bytes(const Layer *layer);
void finish_prepare(Net *net, Node *node);

/* Forward: where the layer writes, and what is left to do once it has. */
Sink finish_sink(Net *net, Node *node);
void finish_forward(Net *net, Node *node, const Sink *sink);

/* How to read a node's value. */
Source value_source(Net *net, Node *node);

/* Puts the value where the net's user finds it, unless it was made there. */
void finish_output(Net *net, Node *node);

/* Where the next contribution to a value's gradient goes. Each must be written before the next. */
Sink gradient_sink(Net *net, Node *node);

/* Adds a whole buffer to a value's gradient. One that may be spent can be taken over and changed. */
void pass_gradient(Net *net, Node *node, Buffer gradient, ElementType type, bool may_spend);

/* Backward: the gradient of the layer's own result, and afterwards the residual's share. */
Source finish_backward(Net *net, Node *node, bool accumulate);
void finish_pass_to_residual(Net *net, Node *node);

/* Runs a Source into a Sink, as a pass of its own. */
void run_transfer(Net *net, Source source, Sink sink, Shape shape);
/* A new buffer with the values that a Source reads as. */
Buffer finished_copy(Net *net, Source source, Shape shape, ElementType type);
/* The same values as a bare tensor, which lasts for the moment. */
Source made_bare(Net *net, Source source, Shape shape, ElementType type);

/* Null for a gradient that is not wanted. */
float *values_of(Net *net, int index);
float *gradient_of(Net *net, int index);
