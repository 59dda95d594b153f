/* What the layers that normalise by the input's own statistics share. Their state begins with a Normalize. */
#pragma once

#include "layers/layer.h"

/* Adds a weight like this one, and perhaps a bias. */
void normalizing_add_parameters(Layer *layer, const Setup *setup, Parameter weight, bool with_bias);

/* Notes the work and memory that the layer's Normalize takes. */
void normalizing_setup(Layer *layer, const Setup *setup);
void normalizing_forward(const Layer *layer, const Call *call);
void normalizing_backward(const Layer *layer, const Call *call);
