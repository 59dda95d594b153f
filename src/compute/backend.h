/* The primitives that layers are made of. Each takes one job, and every pointer in a job is the device's. */
#pragma once

#include "compute/device.h"
#include "compute/stream.h"
#include "compute/update.h"

/* Writes the sum of some Sources to a Sink: a copy, a residual sum, or one part of a concatenation. */
typedef struct {
    const Source *sources;
    int source_count;
    Sink sink;
    int64_t rows;
    int channels, source_channel, sink_channel; /* how many, and the first on each side */
} Transfer;

typedef struct {
    int batch, inputs, outputs, groups;
    Window window;
} ConvolutionShape;

typedef struct {
    ConvolutionShape shape;
    const float *weights; /* (taps, inputs / groups, outputs) */
    Source input;
    void *workspace;
    /* Forward. */
    Sink output;
    float *prepared; /* what convolution_prepare wrote, or NULL */
    /* Backward. A gradient without memory is not computed. */
    Source output_gradient;
    Sink input_gradient;
    float *weight_gradient;
    bool accumulate; /* into the weight gradient */
} Convolution;

typedef struct {
    size_t workspace, prepared;
} ConvolutionBytes;

/* Pooling by maximum or by sum. Cells outside the input are left out. */
typedef struct {
    int batch, channels;
    Window window;
    bool maximum;
    float scale;        /* of a sum */
    const float *order; /* a maximum compares values times this, per channel; may be NULL */
    Choice *choices;    /* written by a maximum unless NULL, and read by its adjoint */
    const float *from;
    float *to;
} Pooling;

/* Batch norm's arithmetic per channel. The work per value is done by Sources and Sinks. */
typedef struct {
    int channels;
    int64_t rows;
    const double *sums; /* NULL in prediction */
    float epsilon, rate;
    const float *weight, *bias;
    float *running_mean, *running_variance, *batches;
    /* Forward writes these: the normalised value is z * scale + shift. */
    float *scale, *shift, *mean, *inverse_deviation;
    /* Backward writes these: z's gradient is g * scale + z * z_scale + z_shift. Without a mean it has only a
     * bias to do, and a NULL gradient is left out. */
    float *z_scale, *z_shift, *weight_gradient, *bias_gradient;
    bool accumulate;
} Norm;

/* Its own adjoint: the same key drops the same values. */
typedef struct {
    int64_t count;
    float probability;
    uint64_t key;
    const float *from;
    float *to;
} Drop;

/* Softmax of x / temperature over each run of `length` values; a sample has `groups` runs. */
typedef struct {
    int batch, groups, length;
    float temperature;
    const float *input;
    float *output;
    const float *targets; /* with these, cross-entropy too */
    float *losses;        /* one per sample */
    /* Backward: of loss_scale times the losses if there are targets, else through output_gradient. */
    float loss_scale;
    const float *output_gradient;
    float *input_gradient;
} Softmax;

/* c = alpha * a * b + beta * c, for dense row-major matrices. A transposed one is stored the other way round.
 */
typedef struct {
    int rows, columns, depth;
    const float *a, *b;
    float *c;
    bool transpose_a, transpose_b;
    float alpha, beta;
} Matmul;

struct Backend {
    void (*clear)(Device *, void *memory, size_t bytes);
    void (*transfer)(Device *, const Transfer *);

    ConvolutionBytes (*convolution_bytes)(const Device *, const ConvolutionShape *, bool training);
    void (*convolution_prepare)(Device *, const Convolution *);
    void (*convolve)(Device *, const Convolution *);
    void (*convolve_backward)(Device *, const Convolution *);

    void (*pool)(Device *, const Pooling *);
    void (*unpool)(Device *, const Pooling *); /* the adjoint: from the small tensor to the large one */
    void (*norm)(Device *, const Norm *);
    void (*norm_backward)(Device *, const Norm *);
    void (*drop)(Device *, const Drop *);
    void (*softmax)(Device *, const Softmax *);
    void (*softmax_backward)(Device *, const Softmax *);
    void (*matmul)(Device *, const Matmul *);
    void (*update)(Device *, const UpdateJob *);
};
