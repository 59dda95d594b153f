/* The parts that attention and the recurrent loop are made of. */
#pragma once

#include "cuda/gpu.h"

/* ---- Attention ---- */

/*
 * nnc's own kernels, on tensors of either type. The workspace has a float for each query. In f32 they save
 * all queries' largest scores and then the inverses of their sums. In bf16 they save cuDNN's one statistic,
 * the logarithm of the sum of the scores' exponentials, which a mask with large values would round away.
 */
void attend_in_tiles(Device *device, const Attention *job, ElementType type);
void attend_in_tiles_backward(Device *device, const Attention *job, ElementType type);

/* Attention as an Operation, on bf16 tensors without gaps. */
typedef struct {
    int batch, queries, keys, heads, key_heads, size;
    int causal; /* only with as many queries as keys */
    int backward;
    float scale;
} PackedAttention;

typedef enum {
    PACKED_QUERY,
    PACKED_KEY,
    PACKED_VALUE,
    PACKED_OUTPUT,
    PACKED_STATISTICS, /* f32 */
    PACKED_FORWARD_TENSORS,
    PACKED_QUERY_GRADIENT = PACKED_FORWARD_TENSORS,
    PACKED_KEY_GRADIENT,
    PACKED_VALUE_GRADIENT,
    PACKED_OUTPUT_GRADIENT,
    PACKED_SCRATCH, /* f32 */
    PACKED_TENSORS,
} PackedTensor;

/* A sample of one of those. */
typedef struct {
    int positions, heads, size;
    ElementType type;
} PackedSample;

PackedSample packed_sample(const PackedAttention *shape, PackedTensor tensor);

static inline int64_t packed_count(PackedSample sample) {
    return (int64_t)sample.positions * sample.heads * sample.size;
}

/* An f32 tensor and its packed copy. A position has `width` values, a multiple of 8. */
typedef struct {
    Heads heads;
    const void *packed;
    int batch, positions, width;
} HeadsCopy;

/* Each takes up to three tensors in one launch, and skips those without data. */
void pack_heads(Device *device, const HeadsCopy *copies, int count);
void unpack_heads(Device *device, const HeadsCopy *copies, int count);

/* ---- Cells ---- */

/* Adds to the peepholes' partial sums in the workspace. The two others come before and after all steps. */
void differentiate_cells(Device *device, const Cells *cells);
void clear_peephole_slots(Device *device, const Cells *cells);
void gather_peephole_slots(Device *device, const Cells *cells);
