/*
 * A team is the threads of a block that share one reduction. Where its values are neighbours in memory, so
 * are its members. Otherwise the teams are interleaved, so that neighbouring threads still read neighbouring
 * values.
 */
#pragma once

#include "cuda/kernels/lanes.h"

#include "compute/map_formulas.h"

/* Both are powers of two. The members are `spacing` threads apart, which is 1 or the number of teams. */
typedef struct {
    uint32_t size, spacing;
} Team;

enum {
    SECTOR_FLOATS = 8,   /* what memory gives at the least */
    FEWEST_IN_SHARE = 4, /* items for each member; fewer do not repay adding up the shares */
};

static inline uint32_t threads_for(int64_t count) {
    uint32_t threads = 1;
    while (threads < count && threads < BLOCK_THREADS)
        threads *= 2;
    return threads;
}

/* For reductions over `length` items, of which a member should take about `each`. */
static inline Team adjacent_team(int64_t length, int each) {
    Team team = {threads_for(MAX(divide_up(length, each), MIN(length, SECTOR_FLOATS))), 1};
    return team;
}

/* Of the reductions, `abreast` have their items side by side. */
static inline Team interleaved_team(int64_t length, int each, int64_t abreast) {
    uint32_t size =
        MIN(threads_for(divide_up(length, each)), BLOCK_THREADS / threads_for(MIN(abreast, WARP)));
    Team team = {size, BLOCK_THREADS / size};
    return team;
}

/* Kernels that keep sums in registers fit about three blocks on a multiprocessor. */
static inline int resident_blocks(Device *device) {
    return 3 * gpu_of(device)->facts->multiprocessors;
}

/* As many as leave no part of the GPU idle. */
static inline int items_for_each(Device *device, int64_t items) {
    return (int)CLAMP(items / resident_blocks(device) / BLOCK_THREADS, 1, 4);
}

static inline int blocks_for_teams(Device *device, Team team, int64_t count) {
    return blocks_for(device, count * team.size);
}

/* Into how many shares to cut each reduction, so that few of them fill the GPU. A share gets its own team. */
static inline int shares_for(Device *device, Team team, int64_t count, int64_t length) {
    int64_t threads = (int64_t)2 * resident_blocks(device) * BLOCK_THREADS;
    return (int)MAX(1, MIN(threads / (count * team.size), length / team.size / FEWEST_IN_SHARE));
}

FORMULA uint32_t member_of(Team team) {
    return threadIdx.x / team.spacing & (team.size - 1);
}

FORMULA uint32_t team_in_block(Team team) {
    return team.spacing == 1 ? threadIdx.x / team.size : threadIdx.x & (team.spacing - 1);
}

/* A block's threads all make the same number of rounds, so in the last an index may be `count` or more. */
#define EACH_TEAM_INDEX(team, index, count)                                            \
    for (uint32_t teams = BLOCK_THREADS / (team).size, own_team = team_in_block(team), \
                  index = blockIdx.x * teams + own_team;                               \
         index - own_team < (uint32_t)(count); index += gridDim.x * teams)

/*
 * Defines `Type name(Team, Fold, Type value)`, which gives every member the fold of its team's values, always
 * in the same order. All threads of the block must call it.
 */
#define TEAM_REDUCTION(Type, name, combine)                                                  \
    FORMULA Type name(Team team, Fold fold, Type value) {                                    \
        __shared__ Type values[BLOCK_THREADS];                                               \
        uint32_t span = team.size * team.spacing, gap = MAX(team.spacing, (uint32_t)WARP);   \
        for (uint32_t distance = team.spacing; distance < MIN(span, gap); distance *= 2)     \
            value = combine(fold, value, __shfl_xor_sync(0xffffffff, value, (int)distance)); \
        if (span <= gap)                                                                     \
            return value;                                                                    \
        __syncthreads(); /* the last call's values have been read */                         \
        values[threadIdx.x] = value;                                                         \
        __syncthreads();                                                                     \
        uint32_t first = threadIdx.x & ~(span - gap);                                        \
        value = values[first];                                                               \
        for (uint32_t distance = gap; distance < span; distance += gap)                      \
            value = combine(fold, value, values[first + distance]);                          \
        return value;                                                                        \
    }

TEAM_REDUCTION(float, team_fold, fold_two)
