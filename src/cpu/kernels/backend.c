#include "cpu/kernels/primitives.h"

const Backend cpu_backend PER_ISA(cpu_backend) = {
    .clear = cpu_clear,
    .transfer = cpu_transfer,
    .convolution_bytes = cpu_convolution_bytes,
    .convolution_prepare = cpu_convolution_prepare,
    .convolve = cpu_convolve,
    .convolve_backward = cpu_convolve_backward,
    .pool = cpu_pool,
    .unpool = cpu_unpool,
    .norm = cpu_norm,
    .norm_backward = cpu_norm_backward,
    .drop = cpu_drop,
    .softmax = cpu_softmax,
    .softmax_backward = cpu_softmax_backward,
    .matmul = cpu_matmul,
    .update = cpu_update,
};
