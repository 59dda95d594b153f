/*
 * All that is particular to nvcc. The kernels keep to what C and CUDA C++ have in common, so that the tests
 * can run them on the host with another version of this file.
 */
#pragma once

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The project's headers are C, and their small functions serve kernels too. */
#define inline inline __host__ __device__
extern "C" {
#include "cuda/kernels/shared.h"
}
#undef inline

#define FORMULA static __device__ __forceinline__
#define OUT_OF_LINE static __device__ __noinline__ __attribute__((unused))
#define UNROLL _Pragma("unroll")

/* From sm_90 on, a kernel is set up while the one before it still runs, and waits here for its results. */
FORMULA void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Starts the definition of a kernel, whose body sees `const Arguments *arguments`. */
#define KERNEL(name, Arguments, arguments)                     \
    typedef Arguments name##_arguments;                        \
    FORMULA void name##_body(const Arguments *);               \
    static __global__ void __launch_bounds__(BLOCK_THREADS, 1) \
        name(const __grid_constant__ Arguments given) {        \
        follow_previous_kernel();                              \
        name##_body(&given);                                   \
    }                                                          \
    FORMULA void name##_body(const Arguments *arguments)

/* Two bf16 values, rounded to nearest, the first in the low half. */
FORMULA uint32_t bf16_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return bf16_bits(low) | bf16_bits(high) << 16;
#endif
}
