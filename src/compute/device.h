/* Where a net runs. An accelerator has memory of its own, and queues its work while the host goes on. */
#pragma once

#include "base/memory.h"
#include "base/pool.h"
#include "compute/tensor.h"

typedef struct Backend Backend;
typedef struct Accelerator Accelerator;
typedef struct Composition Composition;

typedef struct {
    const Backend *backend;
    Pool *pool;
    const char *name;               /* the instruction set in use, such as "avx512", or the GPU */
    ElementType precision;          /* what was asked for, if the device has it; otherwise f32 */
    int sum_slots;                  /* into how many partial sums a reduction may be split */
    const Accelerator *accelerator; /* Null for the CPU */
} Device;

void device_close(Device *device);

typedef enum {
    MEMORY_DEVICE, /* for kernels; it starts out with any contents */
    MEMORY_PINNED, /* the host's, zeroed, which the device copies without the host's help */
    MEMORY_HOST,   /* zeroed */
} MemoryKind;

/* As pages_reserve and pages_release. */
bool device_reserve(Device *device, MemoryKind kind, Pages *pages, size_t bytes, const char *purpose,
                    Error *error);
void device_release(Device *device, MemoryKind kind, Pages *pages);

/* The same bytes on both sides. On the CPU the two places are one, and shipping does nothing. */
typedef struct {
    void *host, *device;
    size_t bytes;
    /*
     * With this much more of the device's memory, sending overlaps the work in the queue, and the host's
     * bytes may change as soon as it returns. It takes a device_wait before the next use.
     */
    void *staging;
} Shipment;

/* Both join the queue. The host must leave its side alone until device_wait. */
void device_send(Device *device, Shipment shipment);
void device_fetch(Device *device, Shipment shipment);

/* Waits for the queue to empty. After a failure, it and every later call give false. */
bool device_wait(Device *device, Error *error);

/* A zeroed block on both sides. */
typedef struct {
    Pages host, device;
    size_t bytes;
    MemoryKind kind; /* of the host's side; a recording ships only pinned memory */
} Mirror;

bool mirror_reserve(Device *device, Mirror *mirror, MemoryKind kind, size_t bytes, const char *purpose,
                    Error *error);
void mirror_release(Device *device, Mirror *mirror);

static inline Shipment mirror_whole(const Mirror *mirror) {
    return (Shipment){mirror->host.data, mirror->device.data, mirror->bytes, nullptr};
}

/* Work that is queued again and again, with the same jobs. Whatever changes must be in memory. */
typedef struct {
    void *graph;
    bool rehearsed;
} Recording;

typedef void QueueWork(void *context);

/* Calls `queue`, or replays what an earlier call of it queued. It must not wait or allocate. */
void device_replay(Device *device, Recording *recording, QueueWork *queue, void *context);
void device_forget(Device *device, Recording *recording);

struct Accelerator {
    void *(*allocate)(MemoryKind kind, size_t bytes); /* Null if there is not enough */
    void (*free)(MemoryKind kind, void *memory);
    size_t (*free_bytes)();
    void (*send)(Device *, const Shipment *);
    void (*fetch)(Device *, const Shipment *);
    bool (*wait)(Device *, Error *);
    void (*replay)(Device *, Recording *, QueueWork *, void *context);
    void (*forget)(void *graph);
    void (*compose)(Device *, const Composition *); /* no primitive, since the CPU has the loader for it */
};
