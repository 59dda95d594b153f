/* What the layers that amount to one convolution share. Their state begins with its ConvolutionShape. */
#pragma once

#include "layers/layer.h"

/* Adds the weights, and notes the work and memory that the layer's ConvolutionShape takes. */
bool convolving_setup(Layer *layer, const Setup *setup, Parameter weights);
void convolving_prepare(const Layer *layer, const Call *call);
void convolving_forward(const Layer *layer, const Call *call);
void convolving_backward(const Layer *layer, const Call *call);
