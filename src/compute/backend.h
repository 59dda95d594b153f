/* The primitives that layers are made of. Each takes one job, and every pointer in a job is the device's. */
#pragma once

#include "compute/device.h"
#include "compute/jobs/convolution.h"
#include "compute/jobs/drop.h"
#include "compute/jobs/matmul.h"
#include "compute/jobs/norm.h"
#include "compute/jobs/pooling.h"
#include "compute/jobs/softmax.h"
#include "compute/jobs/transfer.h"
#include "compute/jobs/update.h"
#include "compute/topics/graph.h"
#include "compute/topics/math.h"
#include "compute/topics/norms.h"
#include "compute/topics/sequence.h"
#include "compute/topics/shapes.h"

#define PRIMITIVES(X)                                        \
    X(void, clear, Clear)                                    \
    X(void, transfer, Transfer)                              \
    X(ConvolutionBytes, convolution_bytes, ConvolutionShape) \
    X(void, convolution_prepare, Convolution)                \
    X(void, convolve, Convolution)                           \
    X(void, convolve_backward, Convolution)                  \
    X(void, pool, Pooling)                                   \
    X(void, unpool, Pooling)                                 \
    X(void, norm, Norm)                                      \
    X(void, norm_backward, Norm)                             \
    X(void, drop, Drop)                                      \
    X(void, softmax, Softmax)                                \
    X(void, softmax_backward, Softmax)                       \
    X(void, matmul, Matmul)                                  \
    X(void, update, UpdateJob)                               \
    GRAPH_PRIMITIVES(X)                                      \
    MATH_PRIMITIVES(X)                                       \
    NORMS_PRIMITIVES(X)                                      \
    SEQUENCE_PRIMITIVES(X)                                   \
    SHAPES_PRIMITIVES(X)

#define BACKEND_FIELD(Result, name, Job) Result (*(name))(Device *, const Job *);

struct Backend {
    PRIMITIVES(BACKEND_FIELD)
};
