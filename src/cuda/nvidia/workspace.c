/* The libraries' scratch memory. Graphs hold its address, so it never moves. */
#include "base/numbers.h"
#include "cuda/nvidia/nvidia.h"

/* The size limits the choice of engines, so it follows from the kind of GPU and not from what is free. */
enum { MIB = 1 << 20, SMALLEST_MIB = 32, LARGEST_MIB = 1024, SHARE_OF_MEMORY = 64 };

static char *workspaces;
static size_t bytes_each;

void *workspace_of(Stream stream) {
    return workspaces + (stream == STREAM_SIDE ? bytes_each : 0);
}

size_t workspace_bytes() {
    return bytes_each;
}

bool vendor_open(Error *error) {
    if (workspaces)
        return true;
    if (!cublas_open(error) || !cudnn_open(error))
        return false;
    bytes_each = CLAMP(driver_open(error)->bytes / SHARE_OF_MEMORY / MIB, SMALLEST_MIB, LARGEST_MIB) * MIB;
    workspaces = driver_allocate(MEMORY_DEVICE, 2 * bytes_each);
    return workspaces || FAIL(error, "the GPU's memory is full");
}
