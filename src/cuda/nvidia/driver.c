#include "cuda/nvidia/nvidia.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 75, FIRST_WITH_EARLY_LAUNCH = 90 };

static GpuFacts facts;
static cudaStream_t streams[STREAM_COUNT];
static cudaEvent_t event;

static bool succeeds(cudaError_t status, const char *what) {
    if (status != cudaSuccess)
        driver_fail("%s (%s)", cudaGetErrorString(status), what);
    return status == cudaSuccess;
}

/* The main stream goes first, since all else waits for it. */
static bool create_streams() {
    int lowest = 0, highest = 0;
    bool created = succeeds(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "priorities") &&
                   succeeds(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "an event");
    for (Stream stream = 0; created && stream < STREAM_COUNT; stream++)
        created = succeeds(cudaStreamCreateWithPriority(&streams[stream], cudaStreamNonBlocking,
                                                        stream == STREAM_SIDE ? lowest : highest),
                           "a stream");
    return created;
}

static bool find_gpu(Error *error) {
    struct cudaDeviceProp gpu;
    cudaError_t status = cudaGetDeviceProperties(&gpu, 0);
    if (status == cudaErrorInsufficientDriver)
        return FAIL(error, "there is no NVIDIA driver for CUDA %d", CUDART_VERSION / 1000);
    if (status != cudaSuccess)
        return FAIL(error, "there is no usable GPU: %s", cudaGetErrorString(status));
    int architecture = 10 * gpu.major + gpu.minor;
    if (architecture < OLDEST_ARCHITECTURE)
        return FAIL(error, "the %s is sm_%d, and nnc needs sm_%d", gpu.name, architecture,
                    OLDEST_ARCHITECTURE);
    if (!create_streams())
        return FAIL(error, "the %s cannot be used: %s", gpu.name, driver_failure());
    facts = (GpuFacts){.architecture = architecture, gpu.multiProcessorCount, gpu.totalGlobalMem};
    snprintf(facts.name, sizeof facts.name, "%s", gpu.name);
    return true;
}

const GpuFacts *driver_open(Error *error) {
    return facts.architecture || find_gpu(error) ? &facts : nullptr;
}

cudaStream_t stream_handle(Stream stream) {
    return streams[stream];
}

void *driver_allocate(MemoryKind kind, size_t bytes) {
    void *memory = nullptr;
    cudaError_t status = kind == MEMORY_DEVICE ? cudaMalloc(&memory, bytes) : cudaMallocHost(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
        (void)cudaGetLastError(); /* or the libraries would take it for their own */
        return nullptr;
    }
    if (!succeeds(status, "allocating"))
        return nullptr;
    return kind == MEMORY_DEVICE ? memory : memset(memory, 0, bytes);
}

void driver_free(MemoryKind kind, void *memory) {
    succeeds(cudaDeviceSynchronize(), "waiting");
    succeeds(kind == MEMORY_DEVICE ? cudaFree(memory) : cudaFreeHost(memory), "freeing");
}

size_t driver_free_bytes() {
    size_t unused = 0, total = 0;
    succeeds(cudaMemGetInfo(&unused, &total), "measuring memory");
    return unused;
}

/* What counts is the code that was loaded, which may have been built for an older GPU. */
static bool waits_by_itself(const void *kernel) {
    static struct cudaFuncAttributes any;
    if (any.ptxVersion == 0)
        succeeds(cudaFuncGetAttributes(&any, kernel), "loading kernels; see CUDA_ARCHS");
    return any.ptxVersion >= FIRST_WITH_EARLY_LAUNCH;
}

void driver_launch(Stream stream, const Launch *launch) {
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization,
                                 .val.programmaticStreamSerializationAllowed = 1};
    cudaLaunchConfig_t config = {
        .gridDim = {(unsigned)launch->blocks, 1, 1},
        .blockDim = {(unsigned)launch->threads, 1, 1},
        .stream = streams[stream],
        .attrs = &early,
        .numAttrs = waits_by_itself(launch->kernel),
    };
    if (!driver_failure())
        succeeds(cudaLaunchKernelExC(&config, launch->kernel, (void *[]){(void *)launch->arguments}),
                 launch->name);
}

void driver_clear(Stream stream, void *memory, size_t bytes) {
    succeeds(cudaMemsetAsync(memory, 0, bytes, streams[stream]), "clearing");
}

void driver_copy(Stream stream, void *to, const void *from, size_t bytes) {
    succeeds(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams[stream]), "copying");
}

/* A wait is for the event as it is then, so one event serves them all. */
void driver_order(Stream later, Stream earlier) {
    succeeds(cudaEventRecord(event, streams[earlier]), "ordering streams");
    succeeds(cudaStreamWaitEvent(streams[later], event, cudaEventWaitDefault), "ordering streams");
}

void driver_wait(Stream stream) {
    succeeds(cudaStreamSynchronize(streams[stream]), "running");
}

void driver_begin_capture() {
    succeeds(cudaStreamBeginCapture(streams[STREAM_MAIN], cudaStreamCaptureModeThreadLocal), "recording");
}

void *driver_end_capture() {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    if (!succeeds(cudaStreamEndCapture(streams[STREAM_MAIN], &graph), "recording"))
        return nullptr;
    bool made = !driver_failure() &&
                succeeds(cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority),
                         "making a graph");
    succeeds(cudaGraphDestroy(graph), "making a graph");
    return made ? executable : nullptr;
}

void driver_replay(void *graph) {
    succeeds(cudaGraphLaunch(graph, streams[STREAM_MAIN]), "launching a graph");
}

void driver_forget(void *graph) {
    succeeds(cudaGraphExecDestroy(graph), "freeing a graph");
}
