/* Runs a kernel's threads on the host, one at a time. */
#pragma once

#include "cuda/driver.h"

typedef struct {
    void (*run_thread)(const void *arguments);
    void (*clear_padding)(void *arguments);
    char *shared_memory, *shared_memory_end;
} Kernel;

typedef struct {
    unsigned x;
} Coordinate;

extern Coordinate threadIdx, blockIdx, gridDim;

/* Every other call takes blocks, warps and lanes in descending order. */
void run_grid(const Launch *given);
/* Null outside run_grid. */
const char *running_kernel();

/* All threads of the block, or of the warp, must come to the same site. */
void meet_block(const char *site);
/* Gives what each lane has brought, until the next meeting. */
const uint64_t *meet_warp(const char *site, unsigned mask, uint64_t brought);
