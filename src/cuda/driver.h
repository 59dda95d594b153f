/*
 * All that nnc asks of the CUDA runtime. A process drives one GPU, from one thread. The tests link a fake.
 * The first failure is kept, for driver_failure to tell.
 */
#pragma once

#include "compute/device.h"

typedef enum {
    STREAM_MAIN,
    STREAM_SIDE, /* for weight gradients, which nothing needs before the update */
    STREAM_COPY, /* for the next batch */
    STREAM_COUNT,
} Stream;

typedef struct {
    char name[256];
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    size_t bytes;
} GpuFacts;

/* Only the first call does any work. Null if there is no usable GPU. */
const GpuFacts *driver_open(Error *error);

/* Device or pinned memory, aligned to 256 bytes, or null. Freeing waits for all streams. */
void *driver_allocate(MemoryKind kind, size_t bytes);
void driver_free(MemoryKind kind, void *memory);
size_t driver_free_bytes();

typedef struct {
    const void *kernel;
    const char *name;
    int blocks, threads;
    const void *arguments; /* one struct, which is copied at once */
    size_t bytes;
} Launch;

void driver_launch(Stream stream, const Launch *launch);
void driver_clear(Stream stream, void *memory, size_t bytes);
/* Either side may be the host's. */
void driver_copy(Stream stream, void *to, const void *from, size_t bytes);

/* What `later` is given from now on comes after what `earlier` has been given so far. */
void driver_order(Stream later, Stream earlier);
void driver_wait(Stream stream);

/*
 * In between, the main stream's work is recorded and not run, as is that of a stream ordered after it, which
 * must be joined again. Waiting, allocating and copies of memory that is not pinned are forbidden.
 */
void driver_begin_capture();
void *driver_end_capture();
void driver_replay(void *graph);
void driver_forget(void *graph);

PRINTF_LIKE(1) void driver_fail(const char *format, ...);
/* Null while all is well. */
const char *driver_failure();
