/* Rows that indices choose. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * `gather` reads a table of blocks x rows x width, and writes blocks x picks x width. `scatter` is its
 * adjoint, and adds each row's values in the order of the indices. An index with a fraction mixes two rows,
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
} Gather;
