/* Rows that indices choose. */
#pragma once

#include <stdint.h>

/*
 * `gather` reads a table of blocks x rows x width, and writes blocks x picks x width. `scatter` is its
 * adjoint, and adds each row's values in a fixed order. An index with a fraction mixes two rows,
 * and one that is outside the table reads as zeros.
 */
typedef struct {
    int64_t blocks, rows, picks, width;
    int64_t blocks_per_list; /* after so many blocks, the next `picks` indices are used */
    const float *indices;
    bool wraps;      /* negative indices count from the end */
    bool accumulate; /* scatter adds to the table instead of replacing it */
    const float *from;
    float *to;
    void *workspace; /* for scatter; `scatter_bytes` gives its size from the first five */
} Gather;

/* A row, with a share of the next; or nothing, if the row is negative. */
typedef struct {
    int32_t row;
    float share;
} Pick;

static inline Pick pick_of(const Gather *job, float given) {
    double rows = (double)job->rows, wrap = job->wraps ? rows : 0, index = given + (given < 0 ? wrap : 0);
    int32_t row = (int32_t)(index >= 0 && index < rows ? index : -1), last = (int32_t)job->rows - 1;
    Pick pick = {row, row >= 0 && row < last ? (float)(index - row) : 0};
    return pick;
}
