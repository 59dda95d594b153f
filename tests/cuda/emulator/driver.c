/* A fake of the CUDA runtime, which does no more than driver.h promises. */
#include "cuda/emulator/faults.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/queues.h"
#include "cuda/kernels/shared.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_ARGUMENT_BYTES = 32764 };

typedef struct {
    Work *works;
    int count;
    bool has_stream[STREAM_COUNT], is_unjoined[STREAM_COUNT];
} Capture;

static GpuFacts facts = {"emulated GPU"};
static Capture *capture;

static long setting(const char *variable, long usual) {
    const char *text = getenv(variable);
    return text ? strtol(text, nullptr, 10) : usual;
}

/* With so few multiprocessors, small tensors are enough to make grid-stride loops go round. */
const GpuFacts *driver_open(Error *) {
    facts.architecture = (int)setting("NNC_EMULATED_ARCHITECTURE", 90);
    facts.multiprocessors = (int)setting("NNC_EMULATED_MULTIPROCESSORS", 2);
    facts.bytes = (size_t)setting("NNC_EMULATED_BYTES", 2L << 30);
    return &facts;
}

static void forbid_in_capture(const char *what) {
    if (capture)
        fault("a capture forbids %s", what);
}

/* ---- Memory ---- */

size_t driver_free_bytes() {
    return facts.bytes - MIN(device_bytes_in_use(), facts.bytes);
}

void *driver_allocate(MemoryKind kind, size_t bytes) {
    forbid_in_capture("allocating");
    catch_signals();
    return kind == MEMORY_DEVICE && bytes > driver_free_bytes() ? nullptr : memory_allocate(kind, bytes);
}

void driver_free(MemoryKind kind, void *memory) {
    forbid_in_capture("freeing");
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        queue_finish(stream);
    if (memory)
        memory_free(kind, memory);
}

/* ---- Work ---- */

static void submit(Work work) {
    if (!capture) {
        queue_add(&work);
        return;
    }
    if (!capture->has_stream[work.stream])
        forbid_in_capture("work on a stream that is not part of it");
    capture->is_unjoined[work.stream] = work.stream != STREAM_MAIN;
    APPEND(capture->works, capture->count, work_copy(&work));
}

void driver_launch(Stream stream, const Launch *launch) {
    if (launch->blocks < 1 || launch->threads != BLOCK_THREADS || launch->bytes > MAX_ARGUMENT_BYTES)
        fault("%s has %d blocks of %d threads, and %zu bytes of arguments", launch->name, launch->blocks,
              launch->threads, launch->bytes);
    if (!driver_failure())
        submit((Work){WORK_LAUNCH, stream, *launch});
}

void driver_clear(Stream stream, void *memory, size_t bytes) {
    if (bytes == 0)
        return;
    if (memory_kind(memory, bytes) != MEMORY_DEVICE)
        fault("the host's memory is cleared as if it were the device's");
    submit((Work){WORK_CLEAR, stream, .to = memory, .bytes = bytes});
}

void driver_copy(Stream stream, void *to, const void *from, size_t bytes) {
    if (bytes == 0)
        return;
    MemoryKind to_kind = memory_kind(to, bytes), from_kind = memory_kind(from, bytes);
    if (to_kind == MEMORY_HOST || from_kind == MEMORY_HOST)
        forbid_in_capture("copying memory that is not pinned");
    if ((uintptr_t)to < (uintptr_t)from + bytes && (uintptr_t)from < (uintptr_t)to + bytes)
        fault("the two sides of a copy overlap");
    submit((Work){WORK_COPY, stream, .to = to, .from = from, .bytes = bytes});
}

void driver_order(Stream later, Stream earlier) {
    if (capture) {
        if (!capture->has_stream[earlier])
            forbid_in_capture("following a stream that is not part of it");
        capture->has_stream[later] = true;
        capture->is_unjoined[earlier] &= later != STREAM_MAIN;
    }
    submit((Work){WORK_ORDER, later, .earlier = earlier});
}

void driver_wait(Stream stream) {
    forbid_in_capture("waiting");
    queue_finish(stream);
}

/* ---- Graphs ---- */

void driver_begin_capture() {
    forbid_in_capture("another capture");
    capture = allocate(1, sizeof *capture);
    capture->has_stream[STREAM_MAIN] = true;
}

void *driver_end_capture() {
    Capture *graph = capture;
    if (!graph)
        fault("a capture ends that has not begun");
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        if (graph->is_unjoined[stream])
            forbid_in_capture("ending with a stream that is not joined");
    capture = nullptr;
    return graph;
}

void driver_replay(void *graph) {
    forbid_in_capture("replaying");
    const Capture *recorded = graph;
    for (int index = 0; index < recorded->count; index++)
        queue_add(&recorded->works[index]);
}

void driver_forget(void *graph) {
    Capture *recorded = graph;
    for (int index = 0; index < recorded->count; index++)
        work_release(&recorded->works[index]);
    free(recorded->works);
    free(recorded);
}
