/* The few scalar instructions that C has no word for. */
#pragma once

#include <stdint.h>

typedef uint64_t FloatMode;

#ifdef __x86_64__

#include <xmmintrin.h>

enum { FLUSH_DENORMALS = 0x8040 }; /* MXCSR's FTZ and DAZ */

static inline FloatMode processor_float_mode() {
    return _mm_getcsr();
}

static inline void processor_set_float_mode(FloatMode mode) {
    _mm_setcsr((unsigned)mode);
}

static inline void processor_pause() {
    _mm_pause();
}

#elifdef __aarch64__

enum { FLUSH_DENORMALS = 1 << 24 }; /* FPCR's FZ */

static inline FloatMode processor_float_mode() {
    FloatMode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void processor_set_float_mode(FloatMode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

static inline void processor_pause() {
    __asm__ volatile("yield");
}

#else
#error "nnc runs on x86-64 and AArch64"
#endif

/* Arithmetic on denormals is up to a hundred times slower. Returns the mode it replaced. */
static inline FloatMode processor_flush_denormals() {
    FloatMode before = processor_float_mode();
    processor_set_float_mode(before | FLUSH_DENORMALS);
    return before;
}
