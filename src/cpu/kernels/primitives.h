/* The CPU's version of each primitive in compute/backend.h. */
#pragma once

#include "base/numbers.h"
#include "compute/backend.h"
#include "cpu/kernels/lanes.h"

void cpu_clear(Device *device, void *memory, size_t bytes) PER_ISA(cpu_clear);
void cpu_transfer(Device *device, const Transfer *job) PER_ISA(cpu_transfer);
ConvolutionBytes cpu_convolution_bytes(const Device *device, const ConvolutionShape *shape, bool training)
    PER_ISA(cpu_convolution_bytes);
void cpu_convolution_prepare(Device *device, const Convolution *job) PER_ISA(cpu_convolution_prepare);
void cpu_convolve(Device *device, const Convolution *job) PER_ISA(cpu_convolve);
void cpu_convolve_backward(Device *device, const Convolution *job) PER_ISA(cpu_convolve_backward);
void cpu_pool(Device *device, const Pooling *job) PER_ISA(cpu_pool);
void cpu_unpool(Device *device, const Pooling *job) PER_ISA(cpu_unpool);
void cpu_norm(Device *device, const Norm *job) PER_ISA(cpu_norm);
void cpu_norm_backward(Device *device, const Norm *job) PER_ISA(cpu_norm_backward);
void cpu_drop(Device *device, const Drop *job) PER_ISA(cpu_drop);
void cpu_softmax(Device *device, const Softmax *job) PER_ISA(cpu_softmax);
void cpu_softmax_backward(Device *device, const Softmax *job) PER_ISA(cpu_softmax_backward);
void cpu_matmul(Device *device, const Matmul *job) PER_ISA(cpu_matmul);
void cpu_update(Device *device, const UpdateJob *job) PER_ISA(cpu_update);

/* How many tasks to make of `pieces` that together take about as long as copying `floats` values. */
static inline int task_count(const Device *device, int64_t floats, int64_t pieces) {
    enum { WORTH_A_THREAD = 8 << 10, WORTH_BALANCING = 256 << 10 };
    int threads = pool_threads(device->pool);
    int64_t wanted = floats >= (int64_t)WORTH_BALANCING * threads && threads > 1
                         ? device->sum_slots
                         : MIN(threads, floats / WORTH_A_THREAD);
    return (int)MAX(1, MIN(wanted, pieces));
}
