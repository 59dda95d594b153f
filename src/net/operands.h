/*
 * Tensors for NVIDIA's libraries, which cannot read through a Source. Each is finished in a pass of its own,
 * and kept for backward. Results near such layers are stored in the device's precision.
 */
#pragma once

#include "net/graph.h"

void choose_types(Net *net);

/* Whether a layer's weight gradient may be worked out while backward goes on. */
bool may_lag(const Net *net, const Node *node);

/* The value of one of a node's inputs, and the gradient of its layer's own result. */
Source input_operand(Net *net, const Node *node, Node *input);
Source gradient_operand(Net *net, const Node *node, Source gradient);
