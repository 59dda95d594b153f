#include "cuda/cuda.h"
#include "cuda/vendor.h"

enum { FIRST_WITH_BF16 = 80 };

const bool cuda_is_built = true;

void gpu_begin_aside(Gpu *gpu) {
    driver_order(STREAM_SIDE, STREAM_MAIN);
    gpu->stream = STREAM_SIDE;
    gpu->side_is_busy = true;
}

void gpu_end_aside(Gpu *gpu) {
    gpu->stream = STREAM_MAIN;
}

void gpu_join(Gpu *gpu) {
    if (gpu->side_is_busy)
        driver_order(STREAM_MAIN, STREAM_SIDE);
    gpu->side_is_busy = false;
}

/* Afterwards the main stream stands for all that has been asked for. */
static void settle(Device *device) {
    pack_weights(device);
    gpu_join(gpu_of(device));
}

static void send(Device *device, const Shipment *shipment) {
    const void *from = shipment->host;
    if (shipment->staging) {
        driver_copy(STREAM_COPY, shipment->staging, from, shipment->bytes);
        driver_wait(STREAM_COPY);
        from = shipment->staging;
    }
    settle(device);
    driver_copy(STREAM_MAIN, shipment->device, from, shipment->bytes);
}

static void fetch(Device *device, const Shipment *shipment) {
    settle(device);
    driver_copy(STREAM_MAIN, shipment->host, shipment->device, shipment->bytes);
}

static bool wait(Device *device, Error *error) {
    settle(device);
    driver_wait(STREAM_MAIN);
    return !driver_failure() ||
           FAIL(error, "the GPU failed: %s; --device cpu does without it", driver_failure());
}

/* The first time is not recorded, because that is when plans are built and kernels are loaded. */
static void replay(Device *device, Recording *recording, QueueWork *queue, void *context) {
    settle(device);
    if (!recording->rehearsed) {
        recording->rehearsed = true;
        queue(context);
        return;
    }
    if (!recording->graph) {
        driver_begin_capture();
        queue(context);
        settle(device);
        recording->graph = driver_end_capture();
    }
    if (recording->graph)
        driver_replay(recording->graph);
}

#define ENTRY(Result, name, Job) .name = cuda_##name,
static const Backend backend = {PRIMITIVES(ENTRY)};

static const Accelerator accelerator = {driver_allocate, driver_free,   driver_free_bytes, send, fetch, wait,
                                        replay,          driver_forget, cuda_compose};

Device *cuda_open(int threads, ElementType precision, Error *error) {
    const GpuFacts *facts = driver_open(error);
    Pool *pool = facts && vendor_open(error) ? pool_create(threads, error) : nullptr;
    if (!pool)
        return nullptr;
    Gpu *gpu = allocate(1, sizeof *gpu);
    gpu->facts = facts;
    gpu->device = (Device){
        .backend = &backend,
        .pool = pool,
        .name = facts->name,
        .precision = facts->architecture >= FIRST_WITH_BF16 ? precision : TYPE_F32,
        .sum_slots = 4 * facts->multiprocessors,
        .accelerator = &accelerator,
    };
    return &gpu->device;
}
