/*
 * Attention, one tile of scores at a time, with a row for each query. A block makes one tile of a result, and
 * computes again whatever scores that takes. So nothing is summed across blocks, and heads may have any size.
 */
#include "cuda/kernels/lanes.h"
#include "cuda/kernels/tiles.h"

#include "compute/attention_formulas.h"

typedef struct {
    Attention job;
    ElementType type;
    int samples, heads, tiles, column_tiles; /* how the result is cut into pieces */
} Tiling;

/* Where a tile of scores starts. */
typedef struct {
    int sample, head, query, key;
} Corner;

/* One block's part of a result. */
typedef struct {
    int sample, head, position, column;
} Piece;

#define EACH_PIECE(index, tiling) \
    EACH_BLOCK_INDEX (index, (tiling)->samples * (tiling)->heads * (tiling)->tiles * (tiling)->column_tiles)

FORMULA Piece piece_at(const Tiling *tiling, uint32_t index) {
    int tile = (int)index / tiling->column_tiles, head = tile / tiling->tiles;
    Piece piece = {head / tiling->heads, head % tiling->heads, tile % tiling->tiles * TILE,
                   (int)index % tiling->column_tiles * TILE};
    return piece;
}

FORMULA Region region_of(const Tiling *tiling, Heads tensor, Piece from, int positions, int size) {
    int64_t first =
        from.sample * tensor.sample + from.position * tensor.position + from.head * size + from.column;
    Region region = {tensor.data,
                     tiling->type,
                     (uint32_t)first,
                     (uint32_t)tensor.position,
                     positions - from.position,
                     size - from.column,
                     1};
    return region;
}

FORMULA Region query_rows(const Tiling *tiling, Heads tensor, int size, Corner at, int column) {
    Piece from = {at.sample, at.head, at.query, column};
    return region_of(tiling, tensor, from, tiling->job.shape.queries, size);
}

FORMULA Region key_rows(const Tiling *tiling, Heads tensor, int size, Corner at, int column) {
    const AttentionShape *shape = &tiling->job.shape;
    Piece from = {at.sample, at.head / (shape->heads / shape->key_heads), at.key, column};
    return region_of(tiling, tensor, from, shape->keys, size);
}

FORMULA Region scaled(const Tiling *tiling, Region region) {
    region.scale = tiling->job.scale;
    return region;
}

/* Among those of all heads and samples. */
FORMULA int64_t query_index(const AttentionShape *shape, Corner at, int row) {
    return ((int64_t)at.sample * shape->heads + at.head) * shape->queries + at.query + row;
}

FORMULA int keys_seen(const AttentionShape *shape, int query) {
    return shape->causal ? MIN(query + attention_lead(shape) + 1, shape->keys) : shape->keys;
}

FORMULA int64_t mask_offset(const AttentionMask *mask, Corner at, int row, int column) {
    return at.sample * mask->sample + at.head * mask->head + (at.query + row) * mask->query + at.key + column;
}

FORMULA float masked(const Attention *job, Corner at, int row, int column, float score) {
    if (at.query + row >= job->shape.queries || at.key + column >= keys_seen(&job->shape, at.query + row))
        return -INFINITY;
    if (!job->mask.data)
        return score;
    float given = job->mask.data[mask_offset(&job->mask, at, row, column)];
    return !job->mask.selects ? score + given : given != 0 ? score : -INFINITY;
}

FORMULA Patch scores_at(const Tiling *tiling, Factors *factors, Corner at) {
    const Attention *job = &tiling->job;
    Patch scores =
        dot_products(factors, scaled(tiling, query_rows(tiling, job->values.query, job->shape.size, at, 0)),
                     key_rows(tiling, job->values.key, job->shape.size, at, 0));
    EACH_PLACE (down, across) {
        float *score = &scores.rows[down].values[across];
        *score = masked(job, at, patch_row(down), patch_column(across), *score);
    }
    return scores;
}

/* ---- Forward ---- */

/* Turns a query's scores into weights relative to the largest so far, and brings its earlier sums in line. */
FORMULA void weigh_row(PatchRow *scores, float *maximum, float *total, PatchRow *sums) {
    float largest = *maximum;
    EACH_IN_PATCH (across)
        largest = fmaxf(largest, scores->values[across]);
    largest = row_max(largest);
    float correction = weight_of(*maximum, largest);
    *maximum = largest;
    *total *= correction;
    EACH_IN_PATCH (across) {
        scores->values[across] = weight_of(scores->values[across], largest);
        *total += scores->values[across];
        sums->values[across] *= correction;
    }
}

FORMULA void save_statistics(const Tiling *tiling, int64_t query, float maximum, float total) {
    float *saved = (float *)tiling->job.saved;
    saved[query] = tiling->type == TYPE_BF16 ? maximum + logf(total) : maximum;
    if (tiling->type == TYPE_F32)
        saved[attention_queries(&tiling->job.shape) + query] = inverse_of(total);
}

FORMULA void attend_piece(const Tiling *tiling, Factors *factors, Piece piece) {
    const Attention *job = &tiling->job;
    const AttentionShape *shape = &job->shape;
    Patch sums = {};
    float maxima[PATCH] = {-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX}, totals[PATCH] = {};
    Corner at = {piece.sample, piece.head, piece.position, 0};
    for (; at.key < keys_seen(shape, at.query + TILE - 1); at.key += TILE) {
        Patch weights = scores_at(tiling, factors, at);
        EACH_IN_PATCH (down)
            weigh_row(&weights.rows[down], &maxima[down], &totals[down], &sums.rows[down]);
        add_product(&sums, factors, &weights, false,
                    key_rows(tiling, job->values.value, shape->value_size, at, piece.column));
    }
    EACH_IN_PATCH (down) {
        float total = row_sum(totals[down]);
        EACH_IN_PATCH (across)
            sums.rows[down].values[across] *= inverse_of(total);
        if (job->saved && piece.column + patch_column(0) == 0 && at.query + patch_row(down) < shape->queries)
            save_statistics(tiling, query_index(shape, at, patch_row(down)), maxima[down], total);
    }
    store_patch(query_rows(tiling, job->values.output, shape->value_size, at, piece.column), &sums);
}

KERNEL(attend_tiles, Tiling, tiling) {
    __shared__ Factors factors;
    EACH_PIECE (index, tiling)
        attend_piece(tiling, &factors, piece_at(tiling, index));
}

/* ---- Backward ---- */

/* Each query's sum of weight times weight gradient, which is also output times gradient. */
KERNEL(sum_weighted_gradients, Tiling, tiling) {
    const Attention *job = &tiling->job;
    const AttentionShape *shape = &job->shape;
    EACH_WARP_INDEX (index, attention_queries(shape)) {
        int head = (int)index / shape->queries;
        Corner at = {head / shape->heads, head % shape->heads, (int)index % shape->queries, 0};
        Region output = query_rows(tiling, job->values.output, shape->value_size, at, 0);
        Region gradient = query_rows(tiling, job->gradients.output, shape->value_size, at, 0);
        float sum = 0;
        for (int column = (int)threadIdx.x % WARP; column < shape->value_size; column += WARP)
            sum += load_value(output.data, output.first + column, output.type) *
                   load_value(gradient.data, gradient.first + column, gradient.type);
        sum = warp_sum(sum);
        if (threadIdx.x % WARP == 0)
            ((float *)job->workspace)[index] = sum;
    }
}

typedef struct {
    Patch weights, of_scores;
} Softened;

FORMULA Softened differentiate_softmax(const Tiling *tiling, Factors *factors, Corner at) {
    const Attention *job = &tiling->job;
    const AttentionShape *shape = &job->shape;
    const float *saved = (const float *)job->saved;
    Softened tile;
    tile.weights = scores_at(tiling, factors, at);
    tile.of_scores =
        dot_products(factors, query_rows(tiling, job->gradients.output, shape->value_size, at, 0),
                     key_rows(tiling, job->values.value, shape->value_size, at, 0));
    EACH_IN_PATCH (down) {
        /* Rows past the last query have no weight, whichever statistics they borrow. */
        int64_t query = query_index(shape, at, MIN(patch_row(down), shape->queries - 1 - at.query));
        float maximum = saved[query], total = ((const float *)job->workspace)[query];
        float inverse = tiling->type == TYPE_F32 ? saved[attention_queries(shape) + query] : 1;
        EACH_IN_PATCH (across) {
            float *weight = &tile.weights.rows[down].values[across],
                  *gradient = &tile.of_scores.rows[down].values[across];
            *weight = weight_of(*weight, maximum) * inverse;
            *gradient = *weight * (*gradient - total);
        }
    }
    return tile;
}

KERNEL(differentiate_queries, Tiling, tiling) {
    __shared__ Factors factors;
    const Attention *job = &tiling->job;
    const AttentionShape *shape = &job->shape;
    EACH_PIECE (index, tiling) {
        Piece piece = piece_at(tiling, index);
        Patch sums = {};
        Corner at = {piece.sample, piece.head, piece.position, 0};
        for (; at.key < keys_seen(shape, at.query + TILE - 1); at.key += TILE) {
            Softened tile = differentiate_softmax(tiling, &factors, at);
            add_product(&sums, &factors, &tile.of_scores, false,
                        key_rows(tiling, job->values.key, shape->size, at, piece.column));
        }
        store_patch(
            scaled(tiling, region_of(tiling, job->gradients.query, piece, shape->queries, shape->size)),
            &sums);
    }
}

FORMULA void differentiate_key_piece(const Tiling *tiling, Factors *factors, Piece piece) {
    const Attention *job = &tiling->job;
    const AttentionShape *shape = &job->shape;
    bool of_keys = job->gradients.key.data && piece.column < shape->size;
    bool of_values = job->gradients.value.data && piece.column < shape->value_size;
    int group = shape->heads / shape->key_heads;
    int first_query = shape->causal ? MAX(piece.position - attention_lead(shape), 0) : 0;
    Patch keys = {}, values = {};
    for (int head = piece.head * group; head < (piece.head + 1) * group; head++)
        for (Corner at = {piece.sample, head, first_query, piece.position}; at.query < shape->queries;
             at.query += TILE) {
            Softened tile = differentiate_softmax(tiling, factors, at);
            if (of_keys)
                add_product(
                    &keys, factors, &tile.of_scores, true,
                    scaled(tiling, query_rows(tiling, job->values.query, shape->size, at, piece.column)));
            if (of_values)
                add_product(&values, factors, &tile.weights, true,
                            query_rows(tiling, job->gradients.output, shape->value_size, at, piece.column));
        }
    if (of_keys)
        store_patch(region_of(tiling, job->gradients.key, piece, shape->keys, shape->size), &keys);
    if (of_values)
        store_patch(region_of(tiling, job->gradients.value, piece, shape->keys, shape->value_size), &values);
}

KERNEL(differentiate_keys_and_values, Tiling, tiling) {
    __shared__ Factors factors;
    EACH_PIECE (index, tiling)
        differentiate_key_piece(tiling, &factors, piece_at(tiling, index));
}

/* Where the queries share a row of the mask, one thread sums each column. */
FORMULA void add_to_mask(const Attention *job, Factor *spare, Corner at, const Patch *sums) {
    const AttentionMask *mask = &job->mask;
    int column = (int)threadIdx.x, rows = MIN(job->shape.queries - at.query, (int)TILE);
    put_patch(spare, sums, false);
    __syncthreads();
    if (column < MIN(job->shape.keys - at.key, (int)TILE))
        for (int row = 0; row < rows; row++)
            mask->gradient[mask_offset(mask, at, row, column)] +=
                spare->lines[row][column / PATCH].values[column % PATCH];
    __syncthreads();
}

/* Along an axis where the mask is broadcast there is one piece, which strides over all of the scores. */
KERNEL(differentiate_mask, Tiling, tiling) {
    __shared__ Factors factors;
    const AttentionShape *shape = &tiling->job.shape;
    EACH_PIECE (index, tiling) {
        Piece piece = piece_at(tiling, index);
        Corner first = {piece.sample, piece.head, piece.position, piece.column}, at = first;
        Patch sums = {};
        for (; at.sample < shape->batch; at.sample += tiling->samples)
            for (at.head = first.head; at.head < shape->heads; at.head += tiling->heads)
                for (at.query = first.query; at.query < shape->queries; at.query += tiling->tiles * TILE) {
                    Softened tile = differentiate_softmax(tiling, &factors, at);
                    EACH_PLACE (down, across)
                        sums.rows[down].values[across] += tile.of_scores.rows[down].values[across];
                }
        add_to_mask(&tiling->job, &factors.left, first, &sums);
    }
}

/* ---- Launching ---- */

/* Returns the number of blocks. */
static int cut(Device *device, Tiling *tiling, int samples, int heads, int positions, int columns) {
    tiling->samples = samples;
    tiling->heads = heads;
    tiling->tiles = (int)divide_up(positions, TILE);
    tiling->column_tiles = (int)divide_up(columns, TILE);
    return blocks_for(device,
                      (int64_t)samples * heads * tiling->tiles * tiling->column_tiles * BLOCK_THREADS);
}

void attend_in_tiles(Device *device, const Attention *job, ElementType type) {
    const AttentionShape *shape = &job->shape;
    Tiling tiling = {*job, type};
    int blocks = cut(device, &tiling, shape->batch, shape->heads, shape->queries, shape->value_size);
    LAUNCH(device, attend_tiles, blocks, &tiling);
}

void attend_in_tiles_backward(Device *device, const Attention *job, ElementType type) {
    const AttentionShape *shape = &job->shape;
    const AttentionMask *mask = &job->mask;
    Tiling tiling = {*job, type};
    LAUNCH(device, sum_weighted_gradients, blocks_for(device, attention_queries(shape) * WARP), &tiling);
    if (job->gradients.query.data) {
        int blocks = cut(device, &tiling, shape->batch, shape->heads, shape->queries, shape->size);
        LAUNCH(device, differentiate_queries, blocks, &tiling);
    }
    if (job->gradients.key.data || job->gradients.value.data) {
        int blocks = cut(device, &tiling, shape->batch, shape->key_heads, shape->keys,
                         MAX(shape->size, shape->value_size));
        LAUNCH(device, differentiate_keys_and_values, blocks, &tiling);
    }
    if (mask->gradient) {
        int blocks = cut(device, &tiling, mask->sample ? shape->batch : 1, mask->head ? shape->heads : 1,
                         mask->query ? shape->queries : 1, shape->keys);
        LAUNCH(device, differentiate_mask, blocks, &tiling);
    }
}
