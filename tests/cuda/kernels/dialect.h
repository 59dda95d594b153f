/* Stands in for src/cuda/kernels/dialect.h, so that a C compiler builds the kernels for the emulator. */
#pragma once

#include "cuda/emulator/threads.h"
#include "cuda/kernels/shared.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define FORMULA static inline
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define UNROLL
#define __device__

/* Each file has a section of its own for shared memory, and the linker tells where that lies. */
#define JOINED(first, second) first##second
#define SECTION_EDGE(edge, section) JOINED(edge, section)
#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)
#define __shared__ static __attribute__((section(TEXT_OF(SHARED_SECTION))))
extern char SECTION_EDGE(__start_, SHARED_SECTION)[] __attribute__((weak));
extern char SECTION_EDGE(__stop_, SHARED_SECTION)[] __attribute__((weak));

#define KERNEL(name, Arguments, arguments)                                                              \
    typedef Arguments name##_arguments;                                                                 \
    FORMULA void name##_body(const Arguments *);                                                        \
    static void name##_thread(const void *given) {                                                      \
        name##_body(given);                                                                             \
    }                                                                                                   \
    static void name##_clear(void *given) {                                                             \
        __builtin_clear_padding((Arguments *)given);                                                    \
    }                                                                                                   \
    static const Kernel name[] = {{name##_thread, name##_clear, SECTION_EDGE(__start_, SHARED_SECTION), \
                                   SECTION_EDGE(__stop_, SHARED_SECTION)}};                             \
    FORMULA void name##_body(const Arguments *arguments)

FORMULA uint32_t bf16_pair(float low, float high) {
    return bf16_bits(low) | bf16_bits(high) << 16;
}

/* ---- Meetings ---- */

#define SITE(what) what " at " __FILE__ ":" TEXT_OF(__LINE__)
#define OWN_LANE (threadIdx.x % WARP)
#define WHOLE_WARP 0xffffffff

#define __syncthreads() meet_block(SITE("the barrier"))
#define __syncwarp() ((void)meet_warp(SITE("the warp's barrier"), WHOLE_WARP, 0))
#define __threadfence() ((void)0) /* blocks run one after another */

#define SHUFFLE(mask, given, from)                                                          \
    ({                                                                                      \
        union {                                                                             \
            uint64_t bits;                                                                  \
            typeof(+(given)) typed;                                                         \
        } shuffled = {};                                                                    \
        shuffled.typed = (given);                                                           \
        unsigned shuffled_lane = (unsigned)(from) % WARP;                                   \
        shuffled.bits = meet_warp(SITE("the shuffle"), mask, shuffled.bits)[shuffled_lane]; \
        shuffled.typed;                                                                     \
    })

FORMULA unsigned lane_or_own(unsigned wanted) {
    return wanted < WARP ? wanted : OWN_LANE;
}

#define __shfl_sync(mask, given, from) SHUFFLE(mask, given, from)
#define __shfl_xor_sync(mask, given, distance) SHUFFLE(mask, given, lane_or_own(OWN_LANE ^ (distance)))
#define __shfl_up_sync(mask, given, distance) SHUFFLE(mask, given, lane_or_own(OWN_LANE - (distance)))
#define __shfl_down_sync(mask, given, distance) SHUFFLE(mask, given, lane_or_own(OWN_LANE + (distance)))

FORMULA unsigned count_votes(const uint64_t *votes) {
    unsigned bits = 0;
    for (int voter = 0; voter < WARP; voter++)
        bits |= (unsigned)votes[voter] << voter;
    return bits;
}

#define __ballot_sync(mask, vote) count_votes(meet_warp(SITE("the ballot"), mask, (vote) != 0))

/* ---- Integers. Only one thread runs at a time, so every change is atomic. ---- */

FORMULA int __clz(unsigned bits) {
    return bits ? __builtin_clz(bits) : 32;
}

#define __popc(bits) __builtin_popcount(bits)

#define ATOMIC(place, given, result)                                                        \
    ({                                                                                      \
        __auto_type atomic_place = (place);                                                 \
        typeof(+*atomic_place) atomic_given = (given), atomic_old = *atomic_place;          \
        (void)(atomic_old % 2); /* floats do not compile: their sums depend on the order */ \
        *atomic_place = (result);                                                           \
        atomic_old;                                                                         \
    })

#define atomicAdd(place, given) ATOMIC(place, given, atomic_old + atomic_given)
#define atomicOr(place, given) ATOMIC(place, given, atomic_old | atomic_given)
#define atomicMax(place, given) ATOMIC(place, given, MAX(atomic_old, atomic_given))
#define atomicMin(place, given) ATOMIC(place, given, MIN(atomic_old, atomic_given))
#define atomicInc(place, last) ATOMIC(place, last, atomic_old >= atomic_given ? 0 : atomic_old + 1)
