#include "cuda/nvidia/graph.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OFFERS = 64, OPERAND_ALIGNMENT = 16 };

/* Earlier ones go wrong in attention's gradient, for lengths that are no multiple of 128. */
enum { OLDEST_VERSION = 91600 };

/* A handle has scratch memory of its own, so streams that run together cannot share one. */
static cudnnHandle_t handles[STREAM_SIDE + 1];

bool cudnn_open(Error *error) {
    if (cudnnGetVersion() < OLDEST_VERSION)
        return FAIL(error, "cuDNN is version %zu, and nnc needs %d", cudnnGetVersion(), OLDEST_VERSION);
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    for (Stream stream = 0; stream <= STREAM_SIDE && !status; stream++) {
        status = handles[stream] ? status : cudnnCreate(&handles[stream]);
        status = status ? status : cudnnSetStream(handles[stream], stream_handle(stream));
    }
    return !status || FAIL(error, "cuDNN does not start: %s", cudnnGetErrorString(status));
}

static Descriptor blank(Graph *graph, cudnnBackendDescriptorType_t type) {
    Descriptor descriptor = nullptr;
    graph->is_refused = graph->is_refused || cudnnBackendCreateDescriptor(type, &descriptor);
    if (!graph->is_refused)
        APPEND(graph->descriptors, graph->descriptor_count, descriptor);
    return descriptor;
}

Descriptor graph_describe(Graph *graph, cudnnBackendDescriptorType_t type, const Attribute *attributes,
                          int count) {
    Descriptor descriptor = blank(graph, type);
    for (const Attribute *each = attributes; each < attributes + count && !graph->is_refused; each++)
        graph->is_refused =
            cudnnBackendSetAttribute(descriptor, each->name, each->type, each->count, each->values);
    graph->is_refused = graph->is_refused || cudnnBackendFinalize(descriptor);
    return graph->is_refused ? nullptr : descriptor;
}

static void release(Graph *graph) {
    while (graph->descriptor_count > 0)
        cudnnBackendDestroyDescriptor(graph->descriptors[--graph->descriptor_count]);
    free(graph->descriptors);
    free(graph->operations);
}

void graph_add(Graph *graph, Descriptor operation) {
    APPEND(graph->operations, graph->operation_count, operation);
}

Descriptor graph_tensor(Graph *graph, int id, cudnnDataType_t type, const int64_t sizes[GRAPH_RANK],
                        const int64_t strides[GRAPH_RANK]) {
    return DESCRIBE(graph, TENSOR, INTEGER(TENSOR_UNIQUE_ID, id), DATA_TYPE(TENSOR_DATA_TYPE, type),
                    INTEGERS(TENSOR_DIMENSIONS, GRAPH_RANK, sizes),
                    INTEGERS(TENSOR_STRIDES, GRAPH_RANK, strides),
                    INTEGER(TENSOR_BYTE_ALIGNMENT, OPERAND_ALIGNMENT),
                    ONE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, id >= MAX_OPERANDS));
}

static bool is_acceptable(Graph *graph, Descriptor offer) {
    Descriptor engine = blank(graph, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    if (!engine ||
        cudnnBackendGetAttribute(offer, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                 &engine) ||
        cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 COUNT_OF(notes), &count, notes))
        return false;
    for (const cudnnBackendNumericalNote_t *note = notes; note < notes + count; note++)
        if (*note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
            *note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
            *note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
            (*note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && graph->is_strict))
            return false;
    return true;
}

/* Adds the acceptable ones, best first. A mode that knows nothing of the graph refuses only itself. */
static int add_offers(Graph *graph, Descriptor whole, Descriptor gpu, cudnnBackendHeurMode_t mode,
                      Descriptor *offers) {
    Descriptor heuristics = DESCRIBE(graph, ENGINEHEUR, DESCRIPTOR(ENGINEHEUR_OPERATION_GRAPH, whole),
                                     ONE(ENGINEHEUR_MODE, HEUR_MODE, cudnnBackendHeurMode_t, mode),
                                     DESCRIPTOR(ENGINEHEUR_DEVICEPROP, gpu));
    Descriptor all[MAX_OFFERS];
    for (int index = 0; index < MAX_OFFERS; index++)
        all[index] = blank(graph, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = 0;
    if (graph->is_refused || cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_OFFERS, &count, all))
        count = 0;
    graph->is_refused = false;
    int kept = 0;
    for (int index = 0; index < MIN(count, MAX_OFFERS); index++)
        if (is_acceptable(graph, all[index]))
            offers[kept++] = all[index];
    return kept;
}

static int find_offers(Graph *graph, Descriptor gpu, Descriptor offers[2 * MAX_OFFERS]) {
    Descriptor whole = DESCRIBE(graph, OPERATIONGRAPH,
                                {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                 graph->operation_count, graph->operations});
    if (!whole)
        return 0;
    int count = add_offers(graph, whole, gpu, CUDNN_HEUR_MODE_A, offers);
    return count + add_offers(graph, whole, gpu, CUDNN_HEUR_MODE_FALLBACK, offers + count);
}

int graph_count_offers(Graph *graph, const char *gpu) {
    Descriptor offers[2 * MAX_OFFERS];
    Descriptor described =
        DESCRIBE(graph, DEVICEPROP,
                 {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, (int64_t)strlen(gpu) + 1, gpu});
    int count = find_offers(graph, described, offers);
    release(graph);
    return count;
}

static Descriptor plan_of(Graph *graph, Descriptor offer) {
    graph->is_refused = false;
    Descriptor plan = DESCRIBE(graph, EXECUTION_PLAN, DESCRIPTOR(EXECUTION_PLAN_ENGINE_CONFIG, offer));
    int64_t bytes = 0, count = 0;
    if (!plan ||
        cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                                 &bytes) ||
        (size_t)bytes > workspace_bytes())
        return nullptr;
    graph->descriptor_count--; /* it outlives the graph */
    return plan;
}

Descriptor graph_plan(Graph *graph) {
    Descriptor offers[2 * MAX_OFFERS], plan = nullptr;
    Descriptor gpu =
        DESCRIBE(graph, DEVICEPROP, ONE(DEVICEPROP_HANDLE, HANDLE, cudnnHandle_t, handles[STREAM_MAIN]));
    int count = find_offers(graph, gpu, offers);
    for (int index = 0; index < count && !plan; index++)
        plan = plan_of(graph, offers[index]);
    release(graph);
    return plan;
}

void graph_run(Descriptor plan, Stream stream, const Operand *operands, int count) {
    int64_t ids[MAX_OPERANDS];
    const void *addresses[MAX_OPERANDS];
    for (int index = 0; index < count; index++) {
        ids[index] = index;
        addresses[index] = operands[index].data;
    }
    Graph holder = {};
    Descriptor pack = DESCRIBE(&holder, VARIANT_PACK, INTEGERS(VARIANT_PACK_UNIQUE_IDS, count, ids),
                               {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, addresses},
                               ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, void *, workspace_of(stream)));
    if (!pack || cudnnBackendExecute(handles[stream], plan, pack)) {
        char cause[200];
        cudnnGetLastErrorString(cause, sizeof cause);
        driver_fail("cuDNN: %s", cause);
    }
    release(&holder);
}
