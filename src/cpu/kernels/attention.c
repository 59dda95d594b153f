/*
 * Attention, one tile of scores at a time. A tile has a row for each key and a lane for each query. So a
 * query's maximum and sum need no work across lanes, and keys and values are only ever the left side of a
 * product, which the microkernel reads as it is stored.
 */
#include "compute/jobs/attention.h"
#include "cpu/kernels/panels.h"

#include "compute/attention_formulas.h"

#include <assert.h>

enum { QUERIES = 64, KEYS = 96, QUERY_VECTORS = QUERIES / LANES, FEW_QUERIES = 6 };

/* A thread's buffers. Those called columns are transposed, with QUERIES floats to a row. */
typedef struct {
    float *scores, *mask, *query_columns, *sums;
    float *keys, *values, *score_rows;
    float *score_gradients, *gradient_columns, *query_rows, *gradient_rows;
    float *key_gradients, *value_gradients;
    ptrdiff_t key_step, value_step; /* of the buffers that are not transposed */
    int64_t floats;
} Desk;

/* Some queries of one head, and the keys and values that they read. */
typedef struct {
    const Attention *job;
    Desk desk;
    int64_t sample, head;
    Range queries;
    Strided keys, values;
    lane maxima[QUERY_VECTORS], totals[QUERY_VECTORS];
    Lookahead ahead;
} Block;

typedef struct {
    const Attention *job;
    int tasks;
    int64_t sample_parts, head_parts; /* in backward */
} Work;

static float *take(Desk *desk, float *base, int64_t floats) {
    desk->floats += floats;
    return base ? base + desk->floats - floats : nullptr;
}

static bool rereads_keys(const AttentionShape *shape) {
    return shape->queries > QUERIES || shape->heads > shape->key_heads;
}

/* Without a base, it only counts. */
static Desk desk_at(const AttentionShape *shape, float *base) {
    Desk desk = {.key_step = padded_step(shape->size), .value_step = padded_step(shape->value_size)};
    desk.scores = take(&desk, base, KEYS * QUERIES);
    desk.mask = take(&desk, base, KEYS * QUERIES);
    desk.query_columns = take(&desk, base, (int64_t)shape->size * QUERIES);
    desk.sums = take(&desk, base, (int64_t)MAX(shape->size, shape->value_size) * QUERIES);
    desk.keys = take(&desk, base, rereads_keys(shape) * shape->keys * desk.key_step);
    desk.values = take(&desk, base, rereads_keys(shape) * shape->keys * desk.value_step);
    desk.score_rows = take(&desk, base, FEW_QUERIES * padded_step(shape->keys));
    if (!shape->training)
        return desk;
    desk.score_gradients = take(&desk, base, KEYS * QUERIES);
    desk.gradient_columns = take(&desk, base, (int64_t)shape->value_size * QUERIES);
    desk.query_rows = take(&desk, base, QUERIES * desk.key_step);
    desk.gradient_rows = take(&desk, base, QUERIES * desk.value_step);
    desk.key_gradients = take(&desk, base, shape->keys * desk.key_step);
    desk.value_gradients = take(&desk, base, shape->keys * desk.value_step);
    return desk;
}

static ptrdiff_t desk_step(const AttentionShape *shape) {
    return thread_step(desk_at(shape, nullptr).floats);
}

AttentionBytes PRIMITIVE(attention_bytes)(Device *device, const AttentionShape *shape) {
    return (AttentionBytes){(size_t)desk_step(shape) * (size_t)pool_threads(device->pool) * sizeof(float),
                            shape->training ? 2 * (size_t)attention_queries(shape) * sizeof(float) : 0};
}

/* ---- What both directions do ---- */

static Block block_for(const Attention *job, int thread) {
    float *base = (float *)job->workspace + thread * desk_step(&job->shape);
    assert(base);
    return (Block){job, desk_at(&job->shape, base)};
}

static float *head_at(Heads tensor, int64_t sample, int64_t position, int64_t head, int size) {
    return tensor.data + sample * tensor.sample + position * tensor.position + head * size;
}

static Strided query_rows(const Block *block, Heads tensor, int size) {
    return (Strided){head_at(tensor, block->sample, block->queries.first, block->head, size), tensor.position,
                     1};
}

static void read_columns(const Block *block, Heads tensor, int size, float scale, float *to) {
    pack_rows(strided_transposed(query_rows(block, tensor, size)), size, block->queries.count, scale, to,
              QUERIES);
}

static void write_columns(const Block *block, const float *from, Heads tensor, int size) {
    matrix_copy(&(MatrixCopy){size, block->queries.count, from, QUERIES,
                              head_at(tensor, block->sample, block->queries.first, block->head, size),
                              tensor.position, .transpose = true});
}

/* One head's rows lie far apart and share few cache sets, so those that are read again are copied. */
static Strided key_rows(const Block *block, Heads tensor, int64_t head, int size, float *buffer) {
    Strided rows = {head_at(tensor, block->sample, 0, head, size), tensor.position, 1};
    if (!rereads_keys(&block->job->shape))
        return rows;
    pack_rows(rows, block->job->shape.keys, size, 1, buffer, padded_step(size));
    return (Strided){buffer, padded_step(size), 1};
}

static void read_keys(Block *block, int64_t sample, int64_t key_head) {
    const Attention *job = block->job;
    block->sample = sample;
    block->keys = key_rows(block, job->values.key, key_head, job->shape.size, block->desk.keys);
    block->values = key_rows(block, job->values.value, key_head, job->shape.value_size, block->desk.values);
}

static int vector_count(const Block *block) {
    return (int)divide_up(block->queries.count, LANES);
}

/* The keys of the tile that starts at `first`; none once the block's queries can see no more. */
static Range tile_keys(const Block *block, int64_t first) {
    const Attention *job = block->job;
    int64_t left =
        (job->shape.causal ? range_end(block->queries) + attention_lead(&job->shape) : job->shape.keys) -
        first;
    return (Range){first, left > 0 ? divide_up(left, divide_up(left, KEYS)) : 0};
}

static ptrdiff_t mask_offset(const Block *block, Range keys) {
    const AttentionMask *mask = &block->job->mask;
    return block->sample * mask->sample + block->head * mask->head + block->queries.first * mask->query +
           keys.first;
}

/* A product whose b and c have a lane for each query. */
static void multiply_columns(Block *block, Strided a, int64_t rows, int64_t depth, const float *b, float *c,
                             bool add) {
    multiply_rows(&(Matrices){
        rows, vector_count(block) * LANES, depth, a, {b, QUERIES, 1}, c, QUERIES, add, &block->ahead});
}

ALWAYS_INLINE lane masked(const AttentionMask *mask, lane score, lane given) {
    return mask->selects ? lane_select(given != 0, score, lane_of(-INFINITY)) : score + given;
}

static void apply_mask(const Block *block, Range keys) {
    const AttentionMask *mask = &block->job->mask;
    pack_rows((Strided){mask->data + mask_offset(block, keys), 1, mask->query}, keys.count,
              block->queries.count, 1, block->desk.mask, QUERIES);
    for (int64_t key = 0; key < keys.count; key++)
        for (int64_t at = key * QUERIES; at < key * QUERIES + block->queries.count; at += LANES) {
            lane score = lane_load(block->desk.scores + at), given = lane_load(block->desk.mask + at);
            lane_store(block->desk.scores + at, masked(mask, score, given));
        }
}

static void hide_later_keys(const Block *block, Range keys) {
    int64_t last_common = block->queries.first + attention_lead(&block->job->shape);
    for (int64_t key = MAX(keys.first, last_common + 1); key < range_end(keys); key++)
        for (int query = 0; query < key - last_common; query += LANES) {
            float *scores = block->desk.scores + (key - keys.first) * QUERIES + query;
            int_lane hidden = lane_indices() + query < (int)(key - last_common);
            lane_store(scores, lane_select(hidden, lane_of(-INFINITY), lane_load(scores)));
        }
}

static void compute_scores(Block *block, Range keys) {
    multiply_columns(block, strided_from(block->keys, keys.first, 0), keys.count, block->job->shape.size,
                     block->desk.query_columns, block->desk.scores, false);
    if (block->job->mask.data)
        apply_mask(block, keys);
    if (block->job->shape.causal)
        hide_later_keys(block, keys);
}

static void scale_column(float *column, int rows, lane factor) {
    for (int64_t row = 0; row < rows; row++)
        lane_store(column + row * QUERIES, lane_load(column + row * QUERIES) * factor);
}

/* The maxima, and then the inverses of the sums. A logarithm of both would round away a sum under a large
 * mask. */
static float *statistics_of(const Block *block, int which, int vector) {
    const AttentionShape *shape = &block->job->shape;
    return (float *)block->job->saved +
           ((block->sample * shape->heads + block->head) * 2 + which) * shape->queries +
           block->queries.first + vector * LANES;
}

/* ---- Forward ---- */

/* Turns scores into weights relative to the largest score so far, and brings the earlier sums in line. */
static void weigh_scores(Block *block, Range keys) {
    for (int vector = 0; vector < vector_count(block); vector++) {
        float *scores = block->desk.scores + vector * LANES;
        lane maximum = block->maxima[vector];
        for (int64_t key = 0; key < keys.count; key++)
            maximum = lane_max(maximum, lane_load(scores + key * QUERIES));
        lane correction = weight_of(block->maxima[vector], maximum);
        lane total = lane_of(0);
        for (int64_t key = 0; key < keys.count; key++) {
            lane weight = weight_of(lane_load(scores + key * QUERIES), maximum);
            lane_store(scores + key * QUERIES, weight);
            total += weight;
        }
        block->maxima[vector] = maximum;
        block->totals[vector] = block->totals[vector] * correction + total;
        if (keys.first > 0)
            scale_column(block->desk.sums + vector * LANES, block->job->shape.value_size, correction);
    }
}

static void attend_block(Block *block) {
    const Attention *job = block->job;
    int value_size = job->shape.value_size;
    read_columns(block, job->values.query, job->shape.size, job->scale, block->desk.query_columns);
    for (int vector = 0; vector < QUERY_VECTORS; vector++) {
        block->maxima[vector] = lane_of(-FLT_MAX);
        block->totals[vector] = lane_of(0);
    }
    if (tile_keys(block, 0).count == 0)
        zero_pixels(block->desk.sums, value_size, QUERIES, QUERIES);
    for (Range keys = tile_keys(block, 0); keys.count > 0; keys = tile_keys(block, range_end(keys))) {
        compute_scores(block, keys);
        weigh_scores(block, keys);
        multiply_columns(block, strided_transposed(strided_from(block->values, keys.first, 0)), value_size,
                         keys.count, block->desk.scores, block->desk.sums, keys.first > 0);
    }
    for (int vector = 0; vector < vector_count(block); vector++) {
        lane inverse = inverse_of(block->totals[vector]);
        scale_column(block->desk.sums + vector * LANES, value_size, inverse);
        if (job->saved) {
            int64_t left = block->queries.count - vector * LANES;
            lane_store_first(statistics_of(block, 0, vector), block->maxima[vector], left);
            lane_store_first(statistics_of(block, 1, vector), inverse, left);
        }
    }
    write_columns(block, block->desk.sums, job->values.output, value_size);
}

static void forward_task(void *context, int task, int thread) {
    const Work *work = context;
    const AttentionShape *shape = &work->job->shape;
    Block block = block_for(work->job, thread);
    int64_t blocks = divide_up(shape->queries, QUERIES), group = shape->heads / shape->key_heads;
    Range pieces = range_part(blocks * shape->batch * shape->heads, 1, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++) {
        block.head = piece / blocks % shape->heads;
        if (piece == pieces.first || piece % (blocks * group) == 0)
            read_keys(&block, piece / blocks / shape->heads, block.head / group);
        /* From both ends in turn, which evens out the tasks when later queries see more keys. */
        int64_t turn = piece % blocks, index = turn % 2 ? blocks - 1 - turn / 2 : turn / 2;
        block.queries = range_block(index * QUERIES, QUERIES, shape->queries);
        attend_block(&block);
    }
}

/* ---- Forward with a few queries, as in generating text. They would leave most lanes idle, so keys fill them
 * ---- */

/* Turns all of one query's scores into weights. The block has just that query. */
static void weigh_row(const Block *block, float *scores) {
    const Attention *job = block->job;
    int64_t seen =
                job->shape.causal ? block->queries.first + attention_lead(&job->shape) + 1 : job->shape.keys,
            keys = job->shape.keys;
    lane maxima = lane_of(-FLT_MAX), totals = lane_of(0);
    for (int64_t key = 0; key < keys; key += LANES) {
        lane score = lane_load_first(scores + key, keys - key);
        if (job->mask.data)
            score = masked(&job->mask, score,
                           lane_load_first(job->mask.data + mask_offset(block, (Range){key}), keys - key));
        score = lane_select(lane_indices() < (int)(seen - key), score, lane_of(-INFINITY));
        lane_store(scores + key, score);
        maxima = lane_max(maxima, score);
    }
    float maximum = maxima[0];
    for (int index = 1; index < LANES; index++)
        maximum = MAX(maximum, maxima[index]);
    for (int64_t key = 0; key < keys; key += LANES) {
        lane weight = weight_of(lane_load(scores + key), lane_of(maximum));
        lane_store(scores + key, weight);
        totals += weight;
    }
    float total = lane_sum(totals), inverse = total == 0 ? 0 : 1 / total;
    for (int64_t key = 0; key < keys; key += LANES)
        lane_store(scores + key, lane_load(scores + key) * inverse);
    if (job->saved) {
        *statistics_of(block, 0, 0) = maximum;
        *statistics_of(block, 1, 0) = inverse;
    }
}

/* How many heads of a single query read their keys together. */
static int heads_together(const AttentionShape *shape) {
    int count = shape->queries == 1 ? FEW_QUERIES : 1;
    while (shape->heads / shape->key_heads % count != 0)
        count--;
    return count;
}

static void few_queries_task(void *context, int task, int thread) {
    const Work *work = context;
    const Attention *job = work->job;
    const AttentionShape *shape = &job->shape;
    const AttentionTensors *tensors = &job->values;
    Block block = block_for(job, thread);
    int heads = heads_together(shape), rows = heads * shape->queries;
    float *scores = block.desk.score_rows;
    ptrdiff_t step = padded_step(shape->keys);
    Range pieces = range_part((int64_t)shape->batch * shape->heads, heads, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece += heads) {
        int64_t sample = block.sample = piece / shape->heads, head = piece % shape->heads;
        int64_t key_head = head / (shape->heads / shape->key_heads);
        Strided queries = {head_at(tensors->query, sample, 0, head, shape->size),
                           heads > 1 ? shape->size : tensors->query.position, 1};
        Strided keys = {head_at(tensors->key, sample, 0, key_head, shape->size), 1, tensors->key.position};
        multiply_matrices(
            &(Matrices){rows, shape->keys, shape->size, queries, keys, scores, step, false, &block.ahead},
            job->scale);
        for (int row = 0; row < rows; row++) {
            block.head = head + row % heads;
            block.queries = (Range){row / heads, 1};
            weigh_row(&block, scores + row * step);
        }
        Strided values = {head_at(tensors->value, sample, 0, key_head, shape->value_size),
                          tensors->value.position, 1};
        multiply_matrices(&(Matrices){rows,
                                      shape->value_size,
                                      shape->keys,
                                      {scores, step, 1},
                                      values,
                                      head_at(tensors->output, sample, 0, head, shape->value_size),
                                      heads > 1 ? shape->value_size : tensors->output.position,
                                      false,
                                      &block.ahead},
                          1);
    }
}

static int tasks_for(const Device *device, const AttentionShape *shape, int64_t pieces) {
    double scores =
        (double)shape->batch * shape->heads * shape->keys * (double)divide_up(shape->queries, LANES);
    return task_count(device, (int64_t)MIN(scores * (32.0 + shape->size + shape->value_size), 1e18), pieces);
}

void PRIMITIVE(attend)(Device *device, const Attention *job) {
    const AttentionShape *shape = &job->shape;
    Work work = {job,
                 tasks_for(device, shape, divide_up(shape->queries, QUERIES) * shape->batch * shape->heads)};
    pool_run(device->pool, work.tasks, shape->queries <= FEW_QUERIES ? few_queries_task : forward_task,
             &work);
}

/* ---- Backward ---- */

/* Leaves in `totals` each query's sum of weight times weight gradient, which is also output times gradient.
 */
static void start_gradients(Block *block) {
    const Attention *job = block->job;
    const Desk *desk = &block->desk;
    int size = job->shape.size, value_size = job->shape.value_size;
    int64_t count = block->queries.count;
    read_columns(block, job->values.query, size, job->scale, desk->query_columns);
    pack_rows(query_rows(block, job->values.query, size), count, size, job->scale, desk->query_rows,
              desk->key_step);
    read_columns(block, job->gradients.output, value_size, 1, desk->gradient_columns);
    pack_rows(query_rows(block, job->gradients.output, value_size), count, value_size, 1, desk->gradient_rows,
              desk->value_step);
    read_columns(block, job->values.output, value_size, 1, desk->sums);
    for (int vector = 0; vector < vector_count(block); vector++) {
        lane total = lane_of(0);
        for (int64_t at = vector * LANES; at < (int64_t)value_size * QUERIES; at += QUERIES)
            total += lane_load(desk->sums + at) * lane_load(desk->gradient_columns + at);
        block->totals[vector] = total;
    }
    zero_pixels(desk->sums, size, QUERIES, vector_count(block) * LANES);
}

/* Turns scores into weights, and the weights' gradients into the scores'. */
static void differentiate_softmax(const Block *block, Range keys) {
    float *scores = block->desk.scores, *gradients = block->desk.score_gradients;
    for (int vector = 0; vector < vector_count(block); vector++) {
        int64_t left = block->queries.count - vector * LANES;
        lane maximum = lane_load_first(statistics_of(block, 0, vector), left);
        lane inverse = lane_load_first(statistics_of(block, 1, vector), left);
        lane total = block->totals[vector];
        for (int64_t at = vector * LANES; at < keys.count * QUERIES; at += QUERIES) {
            lane weight = weight_of(lane_load(scores + at), maximum) * inverse;
            lane_store(scores + at, weight);
            lane_store(gradients + at, weight * (lane_load(gradients + at) - total));
        }
    }
}

static void add_to_keys(Block *block, Range keys, const float *tile, const float *rows, int size,
                        float *sums) {
    ptrdiff_t step = padded_step(size);
    multiply_rows(&(Matrices){keys.count,
                              round_up(size, LANES),
                              block->queries.count,
                              {tile, QUERIES, 1},
                              {rows, step, 1},
                              sums + keys.first * step,
                              step,
                              true,
                              &block->ahead});
}

static void differentiate_block(Block *block) {
    const Attention *job = block->job;
    const Desk *desk = &block->desk;
    int size = job->shape.size, value_size = job->shape.value_size;
    start_gradients(block);
    for (Range keys = tile_keys(block, 0); keys.count > 0; keys = tile_keys(block, range_end(keys))) {
        compute_scores(block, keys);
        multiply_columns(block, strided_from(block->values, keys.first, 0), keys.count, value_size,
                         desk->gradient_columns, desk->score_gradients, false);
        differentiate_softmax(block, keys);
        if (job->gradients.value.data)
            add_to_keys(block, keys, desk->scores, desk->gradient_rows, value_size, desk->value_gradients);
        if (job->gradients.key.data)
            add_to_keys(block, keys, desk->score_gradients, desk->query_rows, size, desk->key_gradients);
        if (job->gradients.query.data)
            multiply_columns(block, strided_transposed(strided_from(block->keys, keys.first, 0)), size,
                             keys.count, desk->score_gradients, desk->sums, true);
        if (job->mask.gradient)
            matrix_copy(&(MatrixCopy){keys.count, block->queries.count, desk->score_gradients, QUERIES,
                                      job->mask.gradient + mask_offset(block, keys), job->mask.query,
                                      .transpose = true, .add = true});
    }
    if (!job->gradients.query.data)
        return;
    for (int vector = 0; vector < vector_count(block); vector++)
        scale_column(desk->sums + vector * LANES, size, lane_of(job->scale));
    write_columns(block, desk->sums, job->gradients.query, size);
}

static void write_key_rows(const Block *block, const float *from, Heads tensor, int64_t head, int size) {
    if (tensor.data)
        matrix_copy(&(MatrixCopy){block->job->shape.keys, size, from, padded_step(size),
                                  head_at(tensor, block->sample, 0, head, size), tensor.position});
}

static void differentiate_group(Block *block, int64_t sample, int64_t key_head) {
    const Attention *job = block->job;
    const AttentionShape *shape = &job->shape;
    const Desk *desk = &block->desk;
    read_keys(block, sample, key_head);
    zero_pixels(desk->key_gradients, shape->keys, desk->key_step, round_up(shape->size, LANES));
    zero_pixels(desk->value_gradients, shape->keys, desk->value_step, round_up(shape->value_size, LANES));
    int64_t group = shape->heads / shape->key_heads;
    for (block->head = key_head * group; block->head < (key_head + 1) * group; block->head++)
        for (int64_t first = 0; first < shape->queries; first += QUERIES) {
            block->queries = range_block(first, QUERIES, shape->queries);
            differentiate_block(block);
        }
    write_key_rows(block, desk->key_gradients, job->gradients.key, key_head, shape->size);
    write_key_rows(block, desk->value_gradients, job->gradients.value, key_head, shape->value_size);
}

static void backward_task(void *context, int task, int thread) {
    const Work *work = context;
    const AttentionShape *shape = &work->job->shape;
    Block block = block_for(work->job, thread);
    Range pieces = range_part(work->sample_parts * work->head_parts, 1, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++) {
        Range samples = range_part(shape->batch, 1, work->sample_parts, piece / work->head_parts);
        Range heads = range_part(shape->key_heads, 1, work->head_parts, piece % work->head_parts);
        for (int64_t sample = samples.first; sample < range_end(samples); sample++)
            for (int64_t head = heads.first; head < range_end(heads); head++)
                differentiate_group(&block, sample, head);
    }
}

void PRIMITIVE(attend_backward)(Device *device, const Attention *job) {
    /* All that add to the same part of a mask's gradient stay in one task. */
    Work work = {
        .job = job,
        .sample_parts = job->mask.gradient && !job->mask.sample ? 1 : job->shape.batch,
        .head_parts = job->mask.gradient && !job->mask.head ? 1 : job->shape.key_heads,
    };
    work.tasks = tasks_for(device, &job->shape, work.sample_parts * work.head_parts);
    pool_run(device->pool, work.tasks, backward_task, &work);
}
