/*
 * Fusion. A kernel reads a tensor through a Source and writes one through a Sink. Each describes element-wise
 * work that is done on the way, while the values are in cache, in place of a pass over memory.
 * Every part is optional, and float vectors hold one value per channel. On an accelerator, the tensors of
 * a Source or Sink may all hold bf16 values instead, as its `type` says.
 */
#pragma once

#include "compute/activations.h"
#include "compute/tensor.h"

/* How a kernel slides along one axis. Tap t of output o is at o * stride - padding + t * dilation. */
typedef struct {
    int inputs, outputs;
    int taps, stride, dilation, padding;
} Slide;

static inline bool slide_keeps_positions(const Slide *slide) {
    return slide->taps == 1 && slide->stride == 1 && slide->padding == 0 && slide->inputs == slide->outputs;
}

typedef struct {
    Slide y, x;
} Window;

/* Which tap of its window a max pool took, in row-major order. */
typedef uint16_t Choice;

/*
 * Reads as activation(data * scale + shift), or as data * scale + shift + second * second_scale. Without
 * data, it reads as zeros.
 */
typedef struct {
    int channels;
    const float *data, *scale, *shift;
    const float *second, *second_scale;
    Activation activation;
    /* With these, `data` is the gradient of a max pool's output, and reads as that of its input. */
    const Window *pool;
    const Choice *choices;
    ElementType type;
} Source;

/*
 * Per-channel sums over all rows: of d = value - center and d * d, or, with a partner, of the value and
 * value * (partner - center). Each task adds to a slot of its own, so the result never depends on timing.
 */
typedef struct {
    double *slots;
    const float *center, *partner;
    int slot_count;
} Sums;

typedef struct {
    int64_t rows;
    int channels;
} SumsShape;

/* The caller clears the first `cleared_bytes` of the slots. Their order is the back end's affair. */
typedef struct {
    int slot_count;
    size_t bytes, cleared_bytes;
} SumsLayout;

static inline int64_t sums_row(int channels) {
    return ((int64_t)channels + 31) / 16 * 16; /* leaves room for a whole vector at any channel */
}

/* Multiplies a gradient by an activation's slope at data * scale + shift. */
typedef struct {
    Activation activation;
    const float *data, *scale, *shift;
} Gate;

/* Takes a value v to activation(v * scale + shift + addend), or to (v + addend) times the gate's slope. */
typedef struct {
    int channels;
    float *data;
    const float *scale, *shift, *addend; /* the addend may be `data` itself */
    Activation activation;
    Gate gate;
    Sums sums;
    int64_t rows; /* a hint of the tensor's size, or 0 */
    ElementType type;
} Sink;

static inline Source bare_source(const float *data, int channels, ElementType type) {
    return (Source){.channels = channels, .data = data, .type = type};
}

static inline Sink bare_sink(float *data, int channels, ElementType type) {
    return (Sink){.channels = channels, .data = data, .type = type};
}

static inline Source plain_source(const float *data, int channels) {
    return bare_source(data, channels, TYPE_F32);
}

static inline Sink plain_sink(float *data, int channels) {
    return bare_sink(data, channels, TYPE_F32);
}

/* Bare is without element-wise work, and plain is bare and f32. */
static inline bool source_is_bare(const Source *source) {
    return source->data && !source->scale && !source->shift && !source->second && !source->pool &&
           source->activation == ACTIVATION_LINEAR;
}

static inline bool source_is_plain(const Source *source) {
    return source_is_bare(source) && source->type == TYPE_F32;
}

static inline bool sink_keeps_values(const Sink *sink) {
    return !sink->scale && !sink->shift && !sink->addend && sink->activation == ACTIVATION_LINEAR &&
           sink->gate.activation == ACTIVATION_LINEAR;
}

static inline bool sink_is_bare(const Sink *sink) {
    return sink_keeps_values(sink) && !sink->sums.slots;
}

static inline bool sink_is_plain(const Sink *sink) {
    return sink_is_bare(sink) && sink->type == TYPE_F32;
}
