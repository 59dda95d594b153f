/* cuDNN's graph API. Each descriptor is made from a table of attributes. */
#pragma once

#include "cuda/nvidia/nvidia.h"
#include "cuda/sequence.h"

#include <cudnn.h>

typedef cudnnBackendDescriptor_t Descriptor;

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} Attribute;

/* clang-format off */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type takes none */
#define ONE(name, type, Type, value) {CUDNN_ATTR_##name, CUDNN_TYPE_##type, 1, (Type[]){value}}
#define INTEGERS(name, count, values) {CUDNN_ATTR_##name, CUDNN_TYPE_INT64, count, values}
/* clang-format on */
#define INTEGER(name, value) ONE(name, INT64, int64_t, value)
#define DATA_TYPE(name, value) ONE(name, DATA_TYPE, cudnnDataType_t, value)
#define DESCRIPTOR(name, value) ONE(name, BACKEND_DESCRIPTOR, Descriptor, value)

/* It starts zeroed, and owns the descriptors that are made for it. After a refusal they are all null. */
typedef struct {
    Descriptor *descriptors, *operations;
    int descriptor_count, operation_count;
    bool is_refused;
    bool is_strict; /* f32 must not be rounded to TF32 */
} Graph;

Descriptor graph_describe(Graph *graph, cudnnBackendDescriptorType_t type, const Attribute *attributes,
                          int count);
#define DESCRIBE(graph, type, ...)                                                       \
    graph_describe(graph, CUDNN_BACKEND_##type##_DESCRIPTOR, (Attribute[]){__VA_ARGS__}, \
                   (int)(sizeof((Attribute[]){__VA_ARGS__}) / sizeof(Attribute)))

void graph_add(Graph *graph, Descriptor operation);

enum { GRAPH_RANK = 4 };

/* An id below MAX_OPERANDS is an index among the operands. Any other tensor exists only inside the graph. */
Descriptor graph_tensor(Graph *graph, int id, cudnnDataType_t type, const int64_t sizes[GRAPH_RANK],
                        const int64_t strides[GRAPH_RANK]);

static inline cudnnDataType_t cudnn_type(ElementType type) {
    return type == TYPE_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

/* The first engine on offer that always gives the same bytes, or null. It releases the graph. */
Descriptor graph_plan(Graph *graph);
void graph_run(Descriptor plan, Stream stream, const Operand *operands, int count);

/* How many such engines cuDNN offers a GPU that this JSON describes. It needs no GPU, and releases the graph.
 */
int graph_count_offers(Graph *graph, const char *gpu);

Graph filtering_graph(const Filtering *shape);
Graph attention_graph(const PackedAttention *shape);
