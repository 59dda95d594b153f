/*
 * Attention and its gradient as cuDNN graphs. cuDNN finds its fused kernels by matching the whole pattern, so
 * the nodes and their order are not free to change.
 */
#include "base/numbers.h"
#include "cuda/nvidia/graph.h"

#include <string.h>

enum { SAMPLES, HEADS, ROWS, COLUMNS };

/* They follow the operands. A graph uses the first few: forward has no ONE, and only a causal one has HIDDEN.
 */
typedef struct {
    int scale, one, hidden, end;
} ScalarIds;

static ScalarIds scalar_ids(const PackedAttention *shape) {
    int scale = shape->backward ? PACKED_TENSORS : PACKED_FORWARD_TENSORS,
        hidden = scale + 1 + shape->backward;
    return (ScalarIds){scale, scale + 1, hidden, hidden + shape->causal};
}

typedef struct {
    int64_t sizes[GRAPH_RANK], strides[GRAPH_RANK];
} Layout;

typedef struct {
    Descriptor descriptor;
    Layout layout;
} Tensor;

typedef struct {
    Graph graph;
    const PackedAttention *shape;
    int inner_count;
} Builder;

/* ---- Tensors ---- */

static Layout dense(const PackedAttention *shape, int64_t rows, int64_t columns) {
    return (Layout){{shape->batch, shape->heads, rows, columns},
                    {shape->heads * rows * columns, rows * columns, columns, 1}};
}

static Layout swapped(Layout layout) {
    const int64_t *sizes = layout.sizes, *strides = layout.strides;
    return (Layout){{sizes[SAMPLES], sizes[HEADS], sizes[COLUMNS], sizes[ROWS]},
                    {strides[SAMPLES], strides[HEADS], strides[COLUMNS], strides[ROWS]}};
}

static Tensor tensor_of(Builder *builder, int id, cudnnDataType_t type, Layout layout) {
    return (Tensor){graph_tensor(&builder->graph, id, type, layout.sizes, layout.strides), layout};
}

static Tensor inner(Builder *builder, cudnnDataType_t type, Layout layout) {
    return tensor_of(builder, MAX_OPERANDS + builder->inner_count++, type, layout);
}

static Tensor floats(Builder *builder, Layout layout) {
    return inner(builder, CUDNN_DATA_FLOAT, layout);
}

static Tensor operand(Builder *builder, PackedTensor id, bool transposed) {
    PackedSample sample = packed_sample(builder->shape, id);
    if (sample.type == TYPE_F32)
        return tensor_of(builder, id, CUDNN_DATA_FLOAT, dense(builder->shape, sample.positions, 1));
    Layout layout = {{builder->shape->batch, sample.heads, sample.positions, sample.size},
                     {packed_count(sample), sample.size, (int64_t)sample.heads * sample.size, 1}};
    return tensor_of(builder, id, CUDNN_DATA_BFLOAT16, transposed ? swapped(layout) : layout);
}

/* Its address is the host's, and is read at the launch. */
static Tensor scalar(Builder *builder, int id) {
    Layout layout = {{1, 1, 1, 1}, {1, 1, 1, 1}};
    return (Tensor){DESCRIBE(&builder->graph, TENSOR, INTEGER(TENSOR_UNIQUE_ID, id),
                             DATA_TYPE(TENSOR_DATA_TYPE, CUDNN_DATA_FLOAT),
                             INTEGERS(TENSOR_DIMENSIONS, GRAPH_RANK, layout.sizes),
                             INTEGERS(TENSOR_STRIDES, GRAPH_RANK, layout.strides),
                             INTEGER(TENSOR_BYTE_ALIGNMENT, sizeof(float)),
                             ONE(TENSOR_IS_BY_VALUE, BOOLEAN, bool, true)),
                    layout};
}

/* ---- Nodes. Each returns its result. ---- */

typedef struct {
    cudnnPointwiseMode_t mode;
    Tensor x, b, condition; /* the last two only where the mode takes them */
    cudnnDataType_t precision;
    int64_t axis; /* of an index */
} Pointwise;

static Tensor pointwise(Builder *builder, Pointwise node, Tensor result) {
    Graph *graph = &builder->graph;
    Attribute settings[] = {ONE(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, node.mode),
                            DATA_TYPE(POINTWISE_MATH_PREC, node.precision),
                            INTEGER(POINTWISE_AXIS, node.axis)};
    Descriptor function = graph_describe(graph, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, settings,
                                         node.mode == CUDNN_POINTWISE_GEN_INDEX ? 3 : 2);
    Attribute attributes[] = {DESCRIPTOR(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
                              DESCRIPTOR(OPERATION_POINTWISE_YDESC, result.descriptor),
                              DESCRIPTOR(OPERATION_POINTWISE_XDESC, node.x.descriptor),
                              DESCRIPTOR(OPERATION_POINTWISE_BDESC, node.b.descriptor),
                              DESCRIPTOR(OPERATION_POINTWISE_TDESC, node.condition.descriptor)};
    int count = COUNT_OF(attributes) - !node.b.descriptor - !node.condition.descriptor;
    graph_add(graph, graph_describe(graph, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes, count));
    return result;
}

/* In f32, with a result like its first argument. */
static Tensor apply(Builder *builder, Pointwise node) {
    return pointwise(builder, node, floats(builder, node.x.layout));
}

#define APPLY(builder, mode, ...) \
    apply(builder, (Pointwise){CUDNN_POINTWISE_##mode, __VA_ARGS__, .precision = CUDNN_DATA_FLOAT})
#define APPLY_INTO(builder, result, mode, ...)                                                          \
    pointwise(builder, (Pointwise){CUDNN_POINTWISE_##mode, __VA_ARGS__, .precision = CUDNN_DATA_FLOAT}, \
              result)

static Tensor matmul(Builder *builder, Tensor a, Tensor b, Tensor result) {
    Graph *graph = &builder->graph;
    Descriptor function = DESCRIBE(graph, MATMUL, DATA_TYPE(MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT));
    graph_add(graph, DESCRIBE(graph, OPERATION_MATMUL, DESCRIPTOR(OPERATION_MATMUL_DESC, function),
                              DESCRIPTOR(OPERATION_MATMUL_ADESC, a.descriptor),
                              DESCRIPTOR(OPERATION_MATMUL_BDESC, b.descriptor),
                              DESCRIPTOR(OPERATION_MATMUL_CDESC, result.descriptor)));
    return result;
}

/* Along the axis on which the result is smaller. */
static Tensor reduce(Builder *builder, cudnnReduceTensorOp_t mode, Tensor x, Tensor result) {
    Graph *graph = &builder->graph;
    Descriptor function =
        DESCRIBE(graph, REDUCTION, DATA_TYPE(REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT),
                 ONE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, cudnnReduceTensorOp_t, mode));
    graph_add(graph, DESCRIBE(graph, OPERATION_REDUCTION, DESCRIPTOR(OPERATION_REDUCTION_DESC, function),
                              DESCRIPTOR(OPERATION_REDUCTION_XDESC, x.descriptor),
                              DESCRIPTOR(OPERATION_REDUCTION_YDESC, result.descriptor)));
    return result;
}

static Tensor reduce_rows(Builder *builder, cudnnReduceTensorOp_t mode, Tensor x) {
    return reduce(builder, mode, x, floats(builder, dense(builder->shape, builder->shape->queries, 1)));
}

static Tensor transpose(Builder *builder, Tensor x) {
    Graph *graph = &builder->graph;
    Tensor result = inner(builder, CUDNN_DATA_BFLOAT16, swapped(x.layout));
    graph_add(graph, DESCRIBE(graph, OPERATION_RESHAPE, DESCRIPTOR(OPERATION_RESHAPE_XDESC, x.descriptor),
                              DESCRIPTOR(OPERATION_RESHAPE_YDESC, result.descriptor)));
    return result;
}

/* ---- Graphs ---- */

static Tensor for_each_pair(Builder *builder, Tensor of_queries, Tensor of_keys) {
    const PackedAttention *shape = builder->shape;
    return matmul(builder, of_queries, of_keys, floats(builder, dense(shape, shape->queries, shape->keys)));
}

static Tensor index_along(Builder *builder, Tensor scores, int axis) {
    return pointwise(builder,
                     (Pointwise){CUDNN_POINTWISE_GEN_INDEX, scores, .precision = CUDNN_DATA_INT32, axis},
                     inner(builder, CUDNN_DATA_INT32, scores.layout));
}

static Tensor hide_later_keys(Builder *builder, Tensor scores) {
    if (!builder->shape->causal)
        return scores;
    Tensor query = index_along(builder, scores, ROWS), key = index_along(builder, scores, COLUMNS);
    Tensor seen =
        pointwise(builder, (Pointwise){CUDNN_POINTWISE_CMP_GE, query, key, .precision = CUDNN_DATA_BOOLEAN},
                  inner(builder, CUDNN_DATA_BOOLEAN, scores.layout));
    return APPLY(builder, BINARY_SELECT, scores, scalar(builder, scalar_ids(builder->shape).hidden), seen);
}

static void add_forward(Builder *builder) {
    Tensor query = operand(builder, PACKED_QUERY, false), key = operand(builder, PACKED_KEY, true);
    Tensor value = operand(builder, PACKED_VALUE, false), output = operand(builder, PACKED_OUTPUT, false);
    Tensor statistics = operand(builder, PACKED_STATISTICS, false);
    Tensor scale = scalar(builder, scalar_ids(builder->shape).scale);

    Tensor scores = hide_later_keys(builder, APPLY(builder, MUL, for_each_pair(builder, query, key), scale));
    Tensor maxima = reduce_rows(builder, CUDNN_REDUCE_TENSOR_MAX, scores);
    Tensor powers = APPLY(builder, EXP, APPLY(builder, SUB, scores, maxima));
    Tensor totals = reduce_rows(builder, CUDNN_REDUCE_TENSOR_ADD, powers);
    APPLY_INTO(builder, statistics, ADD, maxima, APPLY(builder, LOG, totals));
    Tensor weights =
        APPLY_INTO(builder, inner(builder, CUDNN_DATA_BFLOAT16, scores.layout), DIV, powers, totals);
    matmul(builder, weights, value, output);
}

/* The gradient of the keys or the values, summed over the heads that share them. */
static void sum_over_queries(Builder *builder, Tensor pairs, Tensor of_queries, PackedTensor id) {
    const PackedAttention *shape = builder->shape;
    Tensor result = operand(builder, id, false), by_key = transpose(builder, pairs);
    if (shape->heads == shape->key_heads) {
        matmul(builder, by_key, of_queries, result);
        return;
    }
    Tensor of_each_head = inner(builder, CUDNN_DATA_BFLOAT16, dense(shape, shape->keys, shape->size));
    reduce(builder, CUDNN_REDUCE_TENSOR_ADD, matmul(builder, by_key, of_queries, of_each_head), result);
}

/*
 * Where the queries' gradient comes straight from its product, cuDNN keeps the scores' gradient in its
 * workspace. Through an f32 tensor, it would add to it with atomics, in any order.
 */
static void add_backward(Builder *builder) {
    const PackedAttention *shape = builder->shape;
    Tensor query = operand(builder, PACKED_QUERY, false), key = operand(builder, PACKED_KEY, true);
    Tensor value = operand(builder, PACKED_VALUE, true), output = operand(builder, PACKED_OUTPUT, false);
    Tensor statistics = operand(builder, PACKED_STATISTICS, false),
           totals = operand(builder, PACKED_SCRATCH, false);
    Tensor of_output = operand(builder, PACKED_OUTPUT_GRADIENT, false);
    Tensor scale = scalar(builder, scalar_ids(shape).scale), one = scalar(builder, scalar_ids(shape).one);

    Tensor products = APPLY_INTO(builder, floats(builder, dense(shape, shape->queries, shape->size)), MUL,
                                 of_output, output);
    APPLY_INTO(builder, totals, MUL, reduce_rows(builder, CUDNN_REDUCE_TENSOR_ADD, products), one);
    Tensor scores = APPLY(builder, MUL, for_each_pair(builder, query, key), scale);
    Tensor weights = APPLY(builder, EXP, hide_later_keys(builder, APPLY(builder, SUB, scores, statistics)));
    sum_over_queries(builder, weights, of_output, PACKED_VALUE_GRADIENT);
    Tensor centered = APPLY(builder, SUB, for_each_pair(builder, of_output, value), totals);
    Tensor of_products = APPLY(builder, MUL, APPLY(builder, MUL, centered, weights), scale);
    sum_over_queries(builder, of_products, query, PACKED_KEY_GRADIENT);
    Tensor key_rows = transpose(builder, key);
    matmul(builder, of_products, key_rows, operand(builder, PACKED_QUERY_GRADIENT, false));
}

Graph attention_graph(const PackedAttention *shape) {
    Builder builder = {.shape = shape};
    (shape->backward ? add_backward : add_forward)(&builder);
    return builder.graph;
}

/* ---- Plans ---- */

typedef struct {
    Descriptor plan;
    PackedAttention part; /* some of the samples */
    int parts;
} Plan;

/* Backward's workspace grows with the square of the length, so it may take the batch in equal parts. */
static int samples_at_once(const PackedAttention *shape) {
    enum { PADDED = 128, ALIGNED_FLOATS = 4 };
    size_t bytes = (size_t)(shape->heads * round_up(shape->queries, PADDED) * round_up(shape->keys, PADDED)) *
                   element_bytes(TYPE_BF16);
    int samples = shape->batch;
    for (int fewer = samples - 1; shape->backward && fewer > 0 && samples * bytes > workspace_bytes() / 2;
         fewer--)
        if (shape->batch % fewer == 0 && (int64_t)fewer * shape->heads * shape->queries % ALIGNED_FLOATS == 0)
            samples = fewer;
    return samples;
}

void *vendor_plan_attention(const void *attention) {
    const PackedAttention *shape = attention;
    Plan plan = {.part = *shape};
    plan.part.batch = samples_at_once(shape);
    plan.parts = shape->batch / plan.part.batch;
    Graph graph = attention_graph(&plan.part);
    plan.plan = graph_plan(&graph);
    return plan.plan ? memcpy(allocate(1, sizeof plan), &plan, sizeof plan) : nullptr;
}

void vendor_attend(void *planned, Stream stream, const Operand *operands) {
    static const float one = 1, hidden = -INFINITY;
    const Plan *plan = planned;
    ScalarIds ids = scalar_ids(&plan->part);
    Operand all[MAX_OPERANDS] = {};
    all[ids.scale].data = &plan->part.scale;
    all[ids.one].data = &one;
    all[ids.hidden].data = &hidden;
    for (int part = 0; part < plan->parts; part++) {
        for (int id = 0; id < ids.scale; id++)
            all[id].data =
                (const char *)operands[id].data +
                (size_t)(operands[id].count / plan->parts * part) * element_bytes(operands[id].type);
        graph_run(plan->plan, stream, all, ids.end);
    }
}
