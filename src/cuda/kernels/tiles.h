/* Products of square tiles, by a whole block. The factors lie in shared memory, and the result in registers.
 */
#pragma once

#include "cuda/kernels/pack.h"

enum { TILE = 64, PATCH = 4, PATCHES_ACROSS = TILE / PATCH };

typedef struct {
    alignas(16) float values[PATCH];
} PatchRow;

/* A thread's part of a result. Half a warp has the patches of the same rows. */
typedef struct {
    PatchRow rows[PATCH];
} Patch;

#define EACH_IN_PATCH(index) \
    UNROLL                   \
    for (int index = 0; index < PATCH; index++)
#define EACH_PLACE(down, across) \
    EACH_IN_PATCH (down)         \
        EACH_IN_PATCH (across)

FORMULA int patch_row(int down) {
    return (int)threadIdx.x / PATCHES_ACROSS * PATCH + down;
}

FORMULA int patch_column(int across) {
    return (int)threadIdx.x % PATCHES_ACROSS * PATCH + across;
}

FORMULA float row_max(float value) {
    UNROLL
    for (int distance = PATCHES_ACROSS / 2; distance > 0; distance /= 2)
        value = fmaxf(value, from_partner(value, distance));
    return value;
}

FORMULA float row_sum(float value) {
    UNROLL
    for (int distance = PATCHES_ACROSS / 2; distance > 0; distance /= 2)
        value += from_partner(value, distance);
    return value;
}

/* A factor has a line for each term of the sums. The padding spreads a column over the banks. */
typedef struct {
    PatchRow lines[TILE][PATCHES_ACROSS + 1];
} Factor;

typedef struct {
    Factor left, right;
} Factors;

/* What remains of a matrix from some corner on. It reads as its values times `scale`, and as zeros beyond. */
typedef struct {
    const void *data;
    ElementType type;
    uint32_t first, step;
    int rows, columns;
    float scale;
} Region;

FORMULA void load_factor(Factor *factor, Region from, bool transposes) {
    enum { ROWS_AT_ONCE = BLOCK_THREADS / TILE, LOADS = TILE / ROWS_AT_ONCE };
    /* When it transposes, a warp takes 4 rows of 8 columns, which fall in 32 different banks. */
    int thread = (int)threadIdx.x;
    int first_row = transposes ? thread % WARP / 8 : thread / TILE;
    int column = transposes ? thread / WARP * 8 + thread % 8 : thread % TILE;
    int rows = column < from.columns ? from.rows - first_row : 0;
    uint32_t at = from.first + (uint32_t)first_row * from.step + (uint32_t)column;
    UNROLL
    for (int load = 0; load < LOADS; load++, at += ROWS_AT_ONCE * from.step) {
        int row = first_row + load * ROWS_AT_ONCE, line = transposes ? column : row,
            place = transposes ? row : column;
        factor->lines[line][place / PATCH].values[place % PATCH] =
            load * ROWS_AT_ONCE < rows ? from.scale * load_value(from.data, at, from.type) : 0;
    }
}

FORMULA void put_patch(Factor *factor, const Patch *patch, bool transposes) {
    EACH_IN_PATCH (line) {
        PatchRow values;
        EACH_IN_PATCH (place)
            values.values[place] =
                transposes ? patch->rows[place].values[line] : patch->rows[line].values[place];
        if (transposes)
            factor->lines[patch_column(line)][patch_row(0) / PATCH] = values;
        else
            factor->lines[patch_row(line)][patch_column(0) / PATCH] = values;
    }
}

FORMULA void store_patch(Region to, const Patch *patch) {
    EACH_PLACE (down, across)
        if (patch_row(down) < to.rows && patch_column(across) < to.columns)
            store_value(to.data, to.first + patch_row(down) * to.step + patch_column(across), to.type,
                        to.scale * patch->rows[down].values[across]);
}

/* It waits until the factors are written, and afterwards they may be written again. */
FORMULA void add_factors(Patch *sums, const Factors *factors, int lines) {
    __syncthreads();
    for (int line = 0; line < lines; line++) {
        PatchRow left = factors->left.lines[line][patch_row(0) / PATCH];
        PatchRow right = factors->right.lines[line][patch_column(0) / PATCH];
        EACH_PLACE (down, across)
            sums->rows[down].values[across] += left.values[down] * right.values[across];
    }
    __syncthreads();
}

/* The dot products of a tile's worth of each one's rows, however long they are. */
FORMULA Patch dot_products(Factors *factors, Region left, Region right) {
    Patch sums = {};
    while (left.columns > 0) {
        load_factor(&factors->left, left, true);
        load_factor(&factors->right, right, true);
        add_factors(&sums, factors, MIN(left.columns, (int)TILE));
        left.first += TILE;
        right.first += TILE;
        right.columns = left.columns -= TILE;
    }
    return sums;
}

/* Adds an earlier result, or its transpose, times a tile of `right`. */
FORMULA void add_product(Patch *sums, Factors *factors, const Patch *left, bool transposed, Region right) {
    put_patch(&factors->left, left, !transposed);
    load_factor(&factors->right, right, false);
    add_factors(sums, factors, MIN(right.rows, (int)TILE));
}
