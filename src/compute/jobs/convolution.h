/* Convolution with any window and groups. A connected layer is the case of one pixel. */
#pragma once

#include "compute/stream.h"

typedef struct {
    int batch, inputs, outputs, groups;
    Window window;
    bool training;
    /* The job is this convolution's adjoint: its input has `outputs` channels, and its output `inputs`. */
    bool transposed;
} ConvolutionShape;

typedef struct {
    ConvolutionShape shape;
    const float *weights; /* (taps, inputs / groups, outputs) */
    Source input;
    void *workspace;
    /* Forward. */
    Sink output;
    float *prepared; /* what convolution_prepare wrote, or null */
    void *saved;     /* lasts until backward */
    /* Backward. A gradient without memory is not computed. */
    Source output_gradient;
    Sink input_gradient;
    float *weight_gradient;
    bool accumulate; /* into the weight gradient */
    bool may_lag;    /* the weight gradient need only be ready for the update */
} Convolution;

typedef struct {
    size_t workspace, prepared, saved;
    bool takes_operands; /* both Sources must be bare, and in the device's precision */
} ConvolutionBytes;
