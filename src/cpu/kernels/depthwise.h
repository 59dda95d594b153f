/* Convolutions with one input and one output to a group. */
#pragma once

#include "compute/jobs/convolution.h"
#include "cpu/kernels/primitive.h"

size_t depthwise_bytes(const Device *device, const ConvolutionShape *shape, bool backward)
    PER_ISA(depthwise_bytes);
void depthwise(Device *device, const Convolution *job, bool backward) PER_ISA(depthwise);
