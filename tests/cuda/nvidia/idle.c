/* A driver and a cuBLAS that do nothing, so that nets of any size can be planned and queued without a GPU. */
#include "cuda/nvidia/nvidia.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, bugprone-macro-parentheses) */

const GpuFacts *driver_open(Error *error) {
    static const GpuFacts h100 = {"idle H100", 90, 132, (size_t)80 << 30};
    return &h100;
}

/* Nothing follows a pointer to device memory. */
void *driver_allocate(MemoryKind kind, size_t bytes) {
    return kind == MEMORY_DEVICE ? aligned_alloc(256, 256) : allocate(bytes, 1);
}

void driver_free(MemoryKind kind, void *memory) {
    free(memory);
}

size_t driver_free_bytes() {
    return driver_open(nullptr)->bytes;
}

#define IGNORED(call) \
    void call {       \
    }
#define NOTHING(Type, call) \
    Type call {             \
        return 0;           \
    }

/* clang-format off */
IGNORED(driver_launch(Stream stream, const Launch *launch))
IGNORED(driver_clear(Stream stream, void *memory, size_t bytes))
IGNORED(driver_copy(Stream stream, void *to, const void *from, size_t bytes))
IGNORED(driver_order(Stream later, Stream earlier))
IGNORED(driver_wait(Stream stream))
IGNORED(driver_begin_capture())
NOTHING(void *, driver_end_capture())
IGNORED(driver_replay(void *graph))
IGNORED(driver_forget(void *graph))
NOTHING(cudaStream_t, stream_handle(Stream stream))
NOTHING(void *, workspace_of(Stream stream))
NOTHING(void *, vendor_plan_product(const void *product))
IGNORED(vendor_multiply(void *plan, Stream stream, const Operand *operands))
/* clang-format on */

size_t workspace_bytes() {
    return (size_t)1 << 30;
}

bool vendor_open(Error *error) {
    return true;
}

/* NOLINTEND(misc-unused-parameters, bugprone-macro-parentheses) */
