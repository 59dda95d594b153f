/* Random values, which are hashes of a key and an index. A back end includes this after it has defined
 * `lane`. */
#pragma once

#include "compute/jobs/draw.h"
#include "compute/jobs/drop.h"

FORMULA bit_lane scrambled(bit_lane bits) {
    bits = (bits ^ (bits >> 16)) * 0x7feb352dU;
    bits = (bits ^ (bits >> 15)) * 0x846ca68bU;
    return bits ^ (bits >> 16);
}

FORMULA bit_lane random_bits(uint64_t key, bit_lane index) {
    return scrambled(scrambled(index + (uint32_t)key) ^ (uint32_t)(key >> 32));
}

/* Strictly between 0 and 1. */
FORMULA lane random_share(uint64_t key, bit_lane index) {
    return (lane_of_whole(random_bits(key, index) >> 9) + 0.5F) * 0x1p-23F;
}

/* Box and Muller's method. Half a turn's sines are distributed as a whole turn's. */
FORMULA lane normal_from_shares(lane one, lane other) {
    return lane_sqrt(-2 * lane_log(one)) * lane_small_sine((other - 0.5F) * (float)M_PI);
}

FORMULA lane drawn(const Draw *job, uint64_t key, bit_lane index) {
    lane share = random_share(key, index);
    lane value = job->distribution == DISTRIBUTION_UNIFORM
                     ? 2 * share - 1
                     : normal_from_shares(share, random_share(~key, index));
    return job->mean + job->spread * value;
}

typedef struct {
    uint64_t key;
    uint32_t index_step; /* from one value to the next; 0 if they share a draw */
    float threshold, scale;
} Dropping;

FORMULA Dropping dropping_of(const Drop *job) {
    Dropping dropping = {*job->key, job->entirety ? 0U : 1U, (float)(int)(job->probability * 0x1p24F),
                         job->probability < 1 ? 1 / (1 - job->probability) : 0};
    return dropping;
}

FORMULA lane dropped(Dropping dropping, bit_lane index, lane value) {
    lane draw = lane_of_whole(random_bits(dropping.key, index) >> 8);
    return lane_if_at_most(lane_of(dropping.threshold), draw, value * dropping.scale, lane_of(0));
}
