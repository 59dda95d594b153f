/* softmax(scale * Q K' + mask) V for each sample and head. A query that may see no key gives zeros. */
#pragma once

#include "compute/tensor.h"

typedef struct {
    int batch, queries, keys;
    int heads, key_heads; /* runs of heads / key_heads queries' heads share their keys and values */
    int size, value_size; /* of one head */
    bool causal;          /* the last query sees all keys, and each earlier one sees one fewer */
    bool masked, training;
} AttentionShape;

/* With a causal mask, query i sees the keys up to i + lead. */
static inline int attention_lead(const AttentionShape *shape) {
    return shape->keys - shape->queries;
}

/* Those of all heads and samples. */
static inline int64_t attention_queries(const AttentionShape *shape) {
    return (int64_t)shape->batch * shape->heads * shape->queries;
}

typedef struct {
    size_t workspace, saved;
    bool saves_values; /* so that backward reads none of the job's */
} AttentionBytes;

/*
 * (batch, positions, heads, size). The steps let it be part of a wider tensor, or of a longer cache. Where
 * the heads' sizes are multiples of 8, every head starts on a multiple of 16 bytes.
 */
typedef struct {
    float *data;
    ptrdiff_t sample, position;
} Heads;

typedef struct {
    Heads query, key, value, output;
} AttentionTensors;

/* (batch, heads, queries, keys). A step is 0 along an axis where it is broadcast. */
typedef struct {
    const float *data; /* Null for none */
    ptrdiff_t sample, head, query;
    bool selects;    /* it hides the keys where it is 0, and is not added */
    float *gradient; /* is added to */
} AttentionMask;

typedef struct {
    AttentionShape shape;
    float scale;
    AttentionMask mask;
    AttentionTensors values;
    AttentionTensors gradients; /* one without data is not computed */
    void *saved;                /* from forward to backward; null unless training */
    void *workspace;
} Attention;
