/* What the layers that pool, or do the reverse, share. Their state begins with a Resampling. */
#pragma once

#include "layers/layer.h"

typedef struct {
    Pooling pooling;
    bool enlarges; /* forward is the pool's adjoint */
} Resampling;

/* Resamples a plain tensor, or with `adjoint` its gradient. */
void resample(const Call *call, const Resampling *resampling, const float *from, float *to, bool adjoint);

/* Completes the layer's Resampling from its input, and gives the layer its shape. */
void resampling_setup(Layer *layer);
void resampling_forward(const Layer *layer, const Call *call);
void resampling_backward(const Layer *layer, const Call *call);
