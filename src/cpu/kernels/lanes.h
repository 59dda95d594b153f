/*
 * The vector type that all kernels are written over, and the only place with intrinsics. Each file in this
 * folder is compiled once per instruction set, with ISA naming it. Arithmetic is the compiler's own.
 */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef ISA_avx512
#include <immintrin.h>
#define LANES 16
#define REGISTERS 32
#define NATIVE(operation) _mm512_##operation##_ps
#elifdef ISA_avx2
#include <immintrin.h>
#define LANES 8
#define REGISTERS 16
#define NATIVE(operation) _mm256_##operation##_ps
#elifdef ISA_neon
#include <arm_neon.h>
#define LANES 4
#define REGISTERS 32
#else
#define LANES 4
#define REGISTERS 16
#endif

/* Follows a declaration, and gives the symbol this instruction set's suffix. */
#define QUOTED(text) #text
#define SYMBOL(name, isa) __asm__(#name "_" QUOTED(isa))
#define PER_ISA(name) SYMBOL(name, ISA)

/* With constant arguments, these two turn one loop into straight code that lives in registers. */
#define ALWAYS_INLINE [[gnu::always_inline]] static inline
#define UNROLL _Pragma("GCC unroll 16")
#define FORMULA ALWAYS_INLINE

enum { LINE_FLOATS = 16, LINE_VECTORS = LINE_FLOATS / LANES }; /* in a cache line */

typedef float lane __attribute__((vector_size(4 * LANES)));
typedef int32_t int_lane __attribute__((vector_size(4 * LANES)));
typedef uint32_t bit_lane __attribute__((vector_size(4 * LANES)));
typedef float unaligned_lane __attribute__((vector_size(4 * LANES), aligned(4)));
typedef double double_lane __attribute__((vector_size(8 * LANES), aligned(8)));
typedef uint16_t short_lane __attribute__((vector_size(2 * LANES), aligned(2)));

ALWAYS_INLINE lane lane_of(float value) {
    return value - (lane){};
}

/* Copies 32 bits to every lane, whatever they mean. */
ALWAYS_INLINE lane lane_of_word(const float *word) {
    int32_t bits;
    memcpy(&bits, word, sizeof bits);
    return (lane)((int_lane){} + bits);
}

/* 0, 1, 2, ... */
ALWAYS_INLINE int_lane lane_indices() {
    int_lane indices = {};
    UNROLL
    for (int index = 0; index < LANES; index++)
        indices[index] = index;
    return indices;
}

ALWAYS_INLINE lane lane_load(const float *from) {
    return *(const unaligned_lane *)from;
}

ALWAYS_INLINE void lane_store(float *to, lane value) {
    *(unaligned_lane *)to = value;
}

/* Touches only the first `count` floats, however many more are asked for; the other lanes are zero. */
ALWAYS_INLINE lane lane_load_first(const float *from, int64_t count) {
    if (count >= LANES)
        return lane_load(from);
#ifdef ISA_avx512
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elifdef ISA_avx2
    return _mm256_maskload_ps(from, (__m256i)(lane_indices() < (int)count));
#else
    lane value = {};
    UNROLL
    for (int index = 0; index < LANES - 1; index++)
        value[index] = index < count ? from[index] : 0;
    return value;
#endif
}

ALWAYS_INLINE void lane_store_first(float *to, lane value, int64_t count) {
    if (count >= LANES) {
        lane_store(to, value);
        return;
    }
#ifdef ISA_avx512
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
#elifdef ISA_avx2
    _mm256_maskstore_ps(to, (__m256i)(lane_indices() < (int)count), value);
#else
    UNROLL
    for (int index = 0; index < LANES - 1; index++)
        if (index < count)
            to[index] = value[index];
#endif
}

/* Stores past the caches, to an aligned address. The pool's locked instructions complete such stores. */
ALWAYS_INLINE void lane_store_past_cache(float *to, lane value) {
#ifdef NATIVE
    NATIVE(stream)(to, value);
#else
    lane_store(to, value);
#endif
}

ALWAYS_INLINE int_lane lane_load_shorts(const uint16_t *from, int64_t count) {
#ifdef ISA_avx512
    __mmask16 mask = count >= LANES ? 0xffff : (__mmask16)((1U << count) - 1);
    return (int_lane)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, from));
#else
    short_lane shorts = {};
    if (count >= LANES)
        shorts = *(const short_lane *)from;
    else
        memcpy(&shorts, from, (size_t)count * sizeof *from);
#ifdef ISA_avx2
    return (int_lane)_mm256_cvtepu16_epi32((__m128i)shorts);
#else
    return __builtin_convertvector(shorts, int_lane);
#endif
#endif
}

ALWAYS_INLINE void lane_store_shorts(uint16_t *to, int_lane value, int64_t count) {
#ifdef ISA_avx2
    short_lane shorts = (short_lane)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)value),
                                                     _mm256_extracti128_si256((__m256i)value, 1));
#else
    short_lane shorts = __builtin_convertvector(value, short_lane);
#endif
    if (count >= LANES)
        *(short_lane *)to = shorts;
    else
        memcpy(to, &shorts, (size_t)count * sizeof *to);
}

/* `mask` is the result of a comparison. */
ALWAYS_INLINE lane lane_select(int_lane mask, lane then, lane otherwise) {
#ifdef ISA_avx2
    return _mm256_blendv_ps(otherwise, then, (lane)mask);
#else
    return (lane)((mask & (int_lane)then) | (~mask & (int_lane)otherwise));
#endif
}

/* With a NaN on either side, it gives `no`. */
ALWAYS_INLINE lane lane_if_at_most(lane x, lane bound, lane yes, lane no) {
#ifdef ISA_avx512
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(x, bound, _CMP_LE_OQ), no, yes);
#else
    return lane_select(x <= bound, yes, no);
#endif
}

ALWAYS_INLINE lane lane_if_positive(lane x, lane then, lane otherwise) {
    return lane_if_at_most(x, lane_of(0), otherwise, then);
}

/* A NaN in `x` comes through both of these, so a diverged net cannot look healthy. */
ALWAYS_INLINE lane lane_max(lane bound, lane x) {
#ifdef NATIVE
    return NATIVE(max)(bound, x);
#elifdef ISA_neon
    return vmaxq_f32(bound, x);
#else
    return lane_select(bound > x, bound, x);
#endif
}

ALWAYS_INLINE lane lane_min(lane bound, lane x) {
#ifdef NATIVE
    return NATIVE(min)(bound, x);
#elifdef ISA_neon
    return vminq_f32(bound, x);
#else
    return lane_select(bound < x, bound, x);
#endif
}

ALWAYS_INLINE lane lane_sqrt(lane x) {
#ifdef NATIVE
    return NATIVE(sqrt)(x);
#elifdef ISA_neon
    return vsqrtq_f32(x);
#else
    for (int index = 0; index < LANES; index++)
        x[index] = sqrtf(x[index]);
    return x;
#endif
}

ALWAYS_INLINE float lane_sum(lane x) {
    float sum = 0;
    UNROLL
    for (int index = 0; index < LANES; index++)
        sum += x[index];
    return sum;
}

/* e^x = 2^n * e^r, with |r| <= ln(2) / 2. It saturates where the result would leave the normal floats. */
ALWAYS_INLINE lane lane_exp(lane x) {
    const float rounder = 0x1.8p23F; /* adding this leaves the nearest integer in the low bits */
    x = lane_min(lane_of(88), lane_max(lane_of(-87), x));
    lane shifted = x * (float)M_LOG2E + rounder;
    lane n = shifted - rounder;
    lane r = x - n * 0.693359375F + n * 2.12194440e-4F; /* ln 2 in two parts, the first of them exact */
    lane series =
        1 + r * (1 + r * (1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r * (1.F / 720))))));
    return series * (lane)(((bit_lane)shifted + 127) << 23);
}

#if LANES == 16
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif

/* log2(LANES) perfect shuffles transpose a square. */
ALWAYS_INLINE void lane_transpose(lane rows[LANES]) {
#if defined(ISA_avx2) /* which shuffles quickly only within the halves of a vector */
    lane pairs[LANES];
    UNROLL
    for (int row = 0; row < LANES; row += 2) {
        pairs[row] = _mm256_unpacklo_ps(rows[row], rows[row + 1]);
        pairs[row + 1] = _mm256_unpackhi_ps(rows[row], rows[row + 1]);
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        lane top[] = {_mm256_shuffle_ps(pairs[half], pairs[half + 2], 0x44),
                      _mm256_shuffle_ps(pairs[half], pairs[half + 2], 0xee)};
        lane bottom[] = {_mm256_shuffle_ps(pairs[half + 4], pairs[half + 6], 0x44),
                         _mm256_shuffle_ps(pairs[half + 4], pairs[half + 6], 0xee)};
        UNROLL
        for (int index = 0; index < 2; index++) {
            rows[2 * half + index] = _mm256_permute2f128_ps(top[index], bottom[index], 0x20);
            rows[2 * half + index + 4] = _mm256_permute2f128_ps(top[index], bottom[index], 0x31);
        }
    }
#else
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        lane mixed[LANES];
        UNROLL
        for (int row = 0; row < LANES / 2; row++) {
            mixed[2 * row] = __builtin_shufflevector(rows[row], rows[row + LANES / 2], LOW_HALVES);
            mixed[2 * row + 1] = __builtin_shufflevector(rows[row], rows[row + LANES / 2], HIGH_HALVES);
        }
        UNROLL
        for (int row = 0; row < LANES; row++)
            rows[row] = mixed[row];
    }
#endif
}

/* ---- bf16, two to a word. The plain versions define the instructions, and only tests run them ---- */

/* Rounds all of `first` and then all of `second`. */
ALWAYS_INLINE lane lane_pair_neighbours(lane first, lane second) {
#ifdef ISA_avx512
    return (lane)_mm512_cvtne2ps_pbh(second, first);
#elifdef ISA_neon
    lane pairs;
    __asm__(".arch armv8.2-a+bf16\n bfcvtn %0.4h, %1.4s\n bfcvtn2 %0.8h, %2.4s"
            : "=&w"(pairs)
            : "w"(first), "w"(second));
    return pairs;
#else
    bit_lane bits[] = {(bit_lane)first, (bit_lane)second};
    uint16_t halves[2 * LANES];
    for (int index = 0; index < 2 * LANES; index++) {
        uint32_t word = bits[index / LANES][index % LANES];
        halves[index] = (word + 0x7fff + (word >> 16 & 1)) >> 16; /* to nearest, and ties to even */
    }
    memcpy(&first, halves, sizeof first);
    return first;
#endif
}

/* Each word gets one value from `low` and one from `high`. */
ALWAYS_INLINE lane lane_pair(lane low, lane high) {
#ifdef ISA_avx512
    int_lane order = lane_indices() * 0x10001 + (LANES << 16); /* halves i and LANES + i */
    return (lane)_mm512_permutexvar_epi16((__m512i)order, (__m512i)lane_pair_neighbours(low, high));
#else
    return lane_pair_neighbours(__builtin_shufflevector(low, high, LOW_HALVES),
                                __builtin_shufflevector(low, high, HIGH_HALVES));
#endif
}

ALWAYS_INLINE lane lane_add_pair_products(lane sum, lane one, lane other) {
#ifdef ISA_avx512
    return _mm512_dpbf16_ps(sum, (__m512bh)one, (__m512bh)other);
#elifdef ISA_neon
    __asm__(".arch armv8.2-a+bf16\n bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(one), "w"(other));
    return sum;
#else
    sum += (lane)((bit_lane)one & 0xffff0000) * (lane)((bit_lane)other & 0xffff0000);
    return sum + (lane)((bit_lane)one << 16) * (lane)((bit_lane)other << 16);
#endif
}
