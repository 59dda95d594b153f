/* Weights to and from the libraries' order: a transpose, through tiles in shared memory. */
#include "cuda/kernels/pack.h"

enum { TILE = 64, TILE_ROWS_AT_ONCE = BLOCK_THREADS / TILE };

typedef struct {
    void *data;
    ElementType type;
    int rows, columns;
} Matrix;

/* What `from` lacks is zero. `corner` counts the tiles of `to`. */
FORMULA void transpose_tile(Matrix from, Matrix to, uint32_t corner, bool accumulate) {
    __shared__ float tile[TILE][TILE + 1];
    uint32_t across = (uint32_t)(to.columns + TILE - 1) / TILE;
    int first_row = (int)(corner / across) * TILE, first_column = (int)(corner % across) * TILE;
    int place = (int)threadIdx.x % TILE;
    __syncthreads(); /* the last tile has been read */
    UNROLL
    for (int done = 0; done < TILE; done += TILE_ROWS_AT_ONCE) {
        int line = done + (int)threadIdx.x / TILE, row = first_column + line, column = first_row + place;
        bool exists = row < from.rows && column < from.columns;
        tile[line][place] =
            exists ? load_value(from.data, (int64_t)row * from.columns + column, from.type) : 0;
    }
    __syncthreads();
    UNROLL
    for (int done = 0; done < TILE; done += TILE_ROWS_AT_ONCE) {
        int line = done + (int)threadIdx.x / TILE, row = first_row + line, column = first_column + place;
        int64_t at = (int64_t)row * to.columns + column;
        if (row < to.rows && column < to.columns)
            store_value(to.data, at, to.type,
                        tile[place][line] + (accumulate ? load_value(to.data, at, to.type) : 0));
    }
}

FORMULA Matrix master_of(const Packing *packing) {
    Matrix matrix = {packing->master, TYPE_F32, packing->depth, packing->outputs};
    return matrix;
}

FORMULA Matrix packed_of(const Packing *packing, ElementType type) {
    Matrix matrix = {packing->packed, type, packing->outputs, packing->width};
    return matrix;
}

typedef struct {
    Packings packings;
    uint32_t starts[MAX_PACKINGS + 1]; /* among all their tiles */
    ElementType type;
} PackingBatch;

KERNEL(pack_tiles, PackingBatch, job) {
    int item = 0;
    EACH_BLOCK_INDEX (tile, job->starts[job->packings.count]) {
        while (tile >= job->starts[item + 1])
            item++;
        const Packing *packing = &job->packings.items[item];
        transpose_tile(master_of(packing), packed_of(packing, job->type), tile - job->starts[item], false);
    }
}

typedef struct {
    Packing packing;
    uint32_t tiles;
    ElementType type;
    bool accumulate;
} Unpacking;

KERNEL(unpack_tiles, Unpacking, job) {
    EACH_BLOCK_INDEX (tile, job->tiles)
        transpose_tile(packed_of(&job->packing, job->type), master_of(&job->packing), tile, job->accumulate);
}

static uint32_t count_tiles(int rows, int columns) {
    return (uint32_t)(divide_up(rows, TILE) * divide_up(columns, TILE));
}

void pack_weights(Device *device) {
    Packings *waiting = &gpu_of(device)->packings;
    if (waiting->count == 0)
        return;
    PackingBatch job = {*waiting, {}, device->precision};
    for (int item = 0; item < waiting->count; item++)
        job.starts[item + 1] =
            job.starts[item] + count_tiles(waiting->items[item].outputs, waiting->items[item].width);
    LAUNCH(device, pack_tiles, blocks_for(device, (int64_t)job.starts[waiting->count] * BLOCK_THREADS), &job);
    waiting->count = 0;
}

void unpack_gradient(Device *device, const Packing *packing, bool accumulate) {
    Unpacking job = {*packing, count_tiles(packing->depth, packing->outputs), device->precision, accumulate};
    LAUNCH(device, unpack_tiles, blocks_for(device, (int64_t)job.tiles * BLOCK_THREADS), &job);
}
