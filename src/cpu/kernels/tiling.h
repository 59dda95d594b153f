/*
 * Cuts strided views into tiles: some rows of their last two axes. A tile is handed on as consecutive values,
 * where it lies if it is stored so, and otherwise in a buffer. Only these functions need to know of strides.
 */
#pragma once

#include "compute/view.h"
#include "cpu/kernels/primitive.h"

enum { TILE_FLOATS = 2048 };

typedef struct {
    alignas(64) float values[TILE_FLOATS + LINE_FLOATS]; /* a row may be stored in whole vectors */
} TileBuffer;

typedef struct {
    int64_t offset, rows, width, row_step, step;
} Tile;

/* The processor's own fetching stalls while a tile is worked on, so each pass asks for the tile that follows.
 */
ALWAYS_INLINE void fetch_ahead(const float *values) {
    __builtin_prefetch(values + TILE_FLOATS);
}

static inline Tile tile_at(const View *view, const int64_t *position, int64_t rows, int64_t width) {
    Tile tile = {view->offset, rows, width, view->strides[view->rank - 2], view->strides[view->rank - 1]};
    for (int axis = 0; axis < view->rank; axis++)
        tile.offset += position[axis] * view->strides[axis];
    return tile;
}

static inline bool tile_is_dense(Tile tile) {
    return tile.step == 1 && (tile.rows == 1 || tile.row_step == tile.width);
}

static inline void tile_gather(Tile tile, const float *data, TileBuffer *buffer) {
    if (tile.step == 0 && tile.width <= LANES) { /* short rows are not worth a loop each */
        for (int64_t row = 0; row < tile.rows; row++)
            lane_store(buffer->values + row * tile.width,
                       lane_of_word(data + tile.offset + row * tile.row_step));
        return;
    }
    for (int64_t row = 0; row < tile.rows; row++) {
        const float *from = data + tile.offset + row * tile.row_step;
        float *to = buffer->values + row * tile.width;
        if (tile.step == 0) {
            lane value = lane_of_word(from);
            for (int64_t at = 0; at < tile.width; at += LANES)
                lane_store(to + at, value);
        } else if (tile.step == 1) {
            for (int64_t at = 0; at < tile.width; at += LANES)
                lane_store(to + at, lane_load_first(from + at, tile.width - at));
        } else {
            for (int64_t at = 0; at < tile.width; at++)
                to[at] = from[at * tile.step];
        }
    }
}

static inline void tile_scatter(Tile tile, const float *values, float *data, bool accumulate) {
    if (tile_is_dense(tile))
        tile = (Tile){tile.offset, 1, tile.rows * tile.width, 0, 1};
    for (int64_t row = 0; row < tile.rows; row++, values += tile.width) {
        float *to = data + tile.offset + row * tile.row_step;
        for (int64_t at = 0; tile.step == 1 && at < tile.width; at += LANES) {
            lane value = lane_load_first(values + at, tile.width - at);
            if (accumulate)
                value += lane_load_first(to + at, tile.width - at);
            lane_store_first(to + at, value, tile.width - at);
        }
        for (int64_t at = 0; tile.step != 1 && at < tile.width; at++)
            to[at * tile.step] = accumulate ? to[at * tile.step] + values[at] : values[at];
    }
}
