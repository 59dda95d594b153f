/* The inside of a CUDA Device. */
#pragma once

#include "compute/backend.h"
#include "cuda/arranging.h"
#include "cuda/driver.h"

typedef struct {
    Device device;
    const GpuFacts *facts;
    Stream stream; /* where launches go */
    bool side_is_busy;
    Packings packings;
} Gpu;

static inline Gpu *gpu_of(Device *device) {
    return (Gpu *)device;
}

/* Launches in between go to the side stream, after all that the main one has so far. */
void gpu_begin_aside(Gpu *gpu);
void gpu_end_aside(Gpu *gpu);
/* The main stream goes on only after all that was put aside. */
void gpu_join(Gpu *gpu);

#define DECLARE_CUDA_PRIMITIVE(Result, name, Job) Result cuda_##name(Device *, const Job *);
PRIMITIVES(DECLARE_CUDA_PRIMITIVE)
void cuda_compose(Device *device, const Composition *job);
