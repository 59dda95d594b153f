/* A named tensor that a layer keeps between steps. All of a net's parameters share one flat buffer. */
#pragma once

#include "compute/tensor.h"

typedef enum {
    PARAMETER_WEIGHT,    /* learned, and decays */
    PARAMETER_BIAS,      /* learned without decay: biases, and the scales of norms */
    PARAMETER_STATISTIC, /* measured in the forward pass */
} ParameterRole;

/* Each parameter starts at a multiple of this many floats. The gaps hold zeros. */
enum { PARAMETER_ALIGNMENT = 16 };

typedef struct {
    char *name; /* the layer's name or index, then such as ".weight", ".bias" or ".norm.running_mean" */
    int layer;  /* its index in the cfg */
    ParameterRole role;
    Shape shape; /* as PyTorch has it, and as files hold it */
    /* With these it is (outputs, inputs, taps) in PyTorch and (taps, inputs, outputs) here. A layer that
     * leaves them out has it stored as PyTorch does. */
    int outputs, inputs, taps;
    int64_t offset, count;  /* in floats */
    float rate;             /* multiplies the learning rate; 0 for a frozen parameter or a statistic */
    float start;            /* the first value, plus ... */
    float bound, deviation; /* ... uniform noise within this bound, and normal noise of this deviation */
    bool whitens;           /* a weight that the trainer computes from the data before step one */
    bool is_shared;         /* several layers add to its gradient */
} Parameter;

/* `flat` is any buffer laid out like the net's values: its gradients, or an optimizer's moments. */
void parameter_to_pytorch(const Parameter *parameter, const float *flat, float *pytorch);
void parameter_from_pytorch(const Parameter *parameter, const float *pytorch, float *flat);

/* All the sizes, where shape_text leaves out the first. */
ShapeText whole_shape_text(Shape shape);

void parameter_initialize(const Parameter *parameter, uint64_t seed, int index, float *flat);
