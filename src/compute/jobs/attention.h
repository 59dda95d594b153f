/* softmax(scale * Q K' + mask) V for each sample and head. A query that may see no key gives zeros. */
#pragma once

#include "compute/tensor.h"

typedef struct {
    int batch, queries, keys;
    int heads, key_heads; /* runs of heads / key_heads queries' heads share their keys and values */
    int size, value_size; /* of one head */
    bool training;
} AttentionShape;

/* (batch, positions, heads, size). The steps let it be part of a wider tensor, or of a longer cache. */
typedef struct {
    float *data;
    ptrdiff_t sample, position;
} Heads;

typedef struct {
    Heads query, key, value, output;
} AttentionTensors;

/* (batch, heads, queries, keys). A step is 0 along an axis where it is broadcast. */
typedef struct {
    const float *data; /* NULL for none */
    ptrdiff_t sample, head, query;
    bool selects;    /* it hides the keys where it is 0, and is not added */
    float *gradient; /* is added to */
} AttentionMask;

typedef struct {
    AttentionShape shape;
    float scale;
    bool causal; /* the last query sees all keys, and each earlier one sees one fewer */
    AttentionMask mask;
    AttentionTensors values;
    AttentionTensors gradients; /* one without data is not computed */
    float *statistics;          /* two for each query of each head, from forward to backward; or NULL */
    void *workspace;
} Attention;
