/* Random numbers that depend only on a seed and a position, so that a resumed run needs no saved state. */
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

/* Each use has its own streams, so that changing one leaves the others alone. */
typedef enum {
    RANDOM_WEIGHTS,
    RANDOM_DROPOUT,
    RANDOM_SPLIT,
    RANDOM_SHUFFLE,
    RANDOM_AUGMENT,
    RANDOM_MIXUP,
    RANDOM_SYNTHETIC,
    RANDOM_MIRROR,
} RandomUse;

/* SplitMix64. */
static inline uint64_t random_next(Random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static inline Random random_stream(uint64_t seed, RandomUse use, uint64_t index) {
    Random random = {seed};
    random.state = random_next(&random) ^ use;
    random.state = random_next(&random) ^ index;
    return (Random){random_next(&random)};
}

/* In [low, high). */
static inline float random_uniform(Random *random, float low, float high) {
    return low + (high - low) * ((float)(random_next(random) >> 40) * 0x1p-24F);
}

/* In [0, count). */
static inline int64_t random_below(Random *random, int64_t count) {
    return (int64_t)(random_next(random) % (uint64_t)count);
}

static inline float random_normal(Random *random) {
    float radius = sqrtf(-2 * logf(1 - random_uniform(random, 0, 1)));
    return radius * cosf(random_uniform(random, 0, 2 * (float)M_PI));
}

/* A shuffle of 0 to count - 1. */
static inline void random_order(Random random, int *order, int count) {
    for (int i = 0; i < count; i++) {
        int other = (int)random_below(&random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}
