/*
 * Layer, group and RMS norms. A tile holds whole sets, and is swept twice while it is in cache: once for two
 * sums, and once for the result. Sums are kept for each line, which is a row or a column as the sets go.
 */
#include "compute/jobs/normalize.h"
#include "cpu/kernels/across.h"
#include "cpu/kernels/stage.h"

#include "compute/normalize_formulas.h"

enum {
    TILE_FLOATS = 2048,
    TILE_COLUMNS = 512,
    SUM_LENGTH = 256, /* a float sum of many more terms would lose digits */
    TILES_PER_GRADIENT = 16,
    SHARED_ROWS = 16, /* the fewest for a task */
};

/* A task's arrays, with a value for each line of a tile. */
typedef enum { MEAN, INVERSE_DEVIATION, FIRST, SECOND, FIRST_PART, SECOND_PART, LINE_ARRAYS } LineArray;

typedef struct {
    const Normalize *job;
    Pool *pool;
    int64_t all_lines, weights;
    int64_t tile_lines, tiles_per_matrix, tiles;
    ptrdiff_t line_step, weight_step, task_step; /* in the workspace */
    int tasks;
    bool shares_rows; /* there are too few tiles to go round, so all tasks work on each of them */
    bool past_cache;
} Work;

typedef struct {
    Range rows, columns; /* the rows count through all matrices */
    Range lines;         /* and so do these */
    float *of_line[LINE_ARRAYS];
    float *weight_sums, *bias_sums;
    ptrdiff_t ahead;      /* to the next tile */
    ptrdiff_t sums_ahead; /* 0 unless the tile is too large to have been fetched before */
    bool past_cache;
} Tile;

/* ---- Sweeps ---- */

typedef enum { SUM_VALUES, WRITE_OUTPUT, SUM_GRADIENTS, WRITE_GRADIENT } Action;

ALWAYS_INLINE bool is_sum(Action action) {
    return action == SUM_VALUES || action == SUM_GRADIENTS;
}

/* All of it is constant where a sweep is compiled. */
typedef struct {
    Action action;
    bool sets_of_columns, weights_of_rows;
} Sweep;

/* What stays in registers along a row, of the things that go by rows. */
typedef struct {
    int64_t start;
    lane of_line[SECOND + 1], weight, bias;
    lane first_sum, second_sum, weight_sum, bias_sum;
} Row;

ALWAYS_INLINE lane line_value(const Tile *tile, const Row *row, LineArray which, int64_t at, Sweep sweep) {
    return sweep.sets_of_columns ? lane_load(tile->of_line[which] + at) : row->of_line[which];
}

ALWAYS_INLINE void add_to(bool in_register, lane *sum, float *sums, lane term) {
    if (in_register)
        *sum += term;
    else
        lane_store(sums, lane_load(sums) + term);
}

ALWAYS_INLINE void sweep_vector(const Normalize *job, const Tile *tile, Row *row, int64_t at, int64_t width,
                                Sweep sweep) {
    int64_t column = tile->columns.first + at, place = row->start + column;
    lane x = lane_load_first(job->input + place, width) - line_value(tile, row, MEAN, at, sweep);
    lane term = x = keep_first(x, width, 0);
    if (is_sum(sweep.action) && sweep.sets_of_columns)
        fetch_to_l2(job->input + place + tile->sums_ahead);
    if (sweep.action != SUM_VALUES) {
        lane weight = sweep.weights_of_rows ? row->weight : lane_load_first(job->weight + column, width);
        lane inverse_deviation = line_value(tile, row, INVERSE_DEVIATION, at, sweep);
        x *= inverse_deviation;
        if (sweep.action == WRITE_OUTPUT) {
            lane bias = sweep.weights_of_rows ? row->bias : channel_values(job->bias, column, width, 0);
            fetch_to_l2(job->input + place + tile->ahead);
            store_result(job->output + place, x * weight + bias, width, tile->past_cache);
            return;
        }
        lane gradient = lane_load_first(job->output_gradient + place, width);
        term = gradient * weight;
        if (sweep.action == WRITE_GRADIENT) {
            term -= line_value(tile, row, FIRST, at, sweep) + x * line_value(tile, row, SECOND, at, sweep);
            fetch_to_l2(job->input + place + tile->ahead);
            fetch_to_l2(job->output_gradient + place + tile->ahead);
            store_result(job->input_gradient + place, term * inverse_deviation, width, tile->past_cache);
            return;
        }
        add_to(sweep.weights_of_rows, &row->weight_sum, tile->weight_sums + column,
               keep_first(gradient * x, width, 0));
        add_to(sweep.weights_of_rows, &row->bias_sum, tile->bias_sums + column, gradient);
    }
    add_to(!sweep.sets_of_columns, &row->first_sum, tile->of_line[FIRST_PART] + at, term);
    add_to(!sweep.sets_of_columns, &row->second_sum, tile->of_line[SECOND_PART] + at, term * x);
}

ALWAYS_INLINE Row sweep_row(const Normalize *job, const Tile *tile, int64_t line, int64_t weight,
                            Sweep sweep) {
    Row row = {.start = (tile->rows.first + line) * job->columns};
    UNROLL
    for (int which = 0; which <= SECOND; which++)
        row.of_line[which] = lane_of(sweep.sets_of_columns ? 0 : tile->of_line[which][line]);
    if (sweep.weights_of_rows && sweep.action != SUM_VALUES) {
        row.weight = lane_of(job->weight ? job->weight[weight] : job->gain);
        row.bias = lane_of(job->bias ? job->bias[weight] : 0);
    }
    int64_t at = 0;
    for (; at + LANES <= tile->columns.count; at += LANES)
        sweep_vector(job, tile, &row, at, LANES, sweep);
    if (at < tile->columns.count)
        sweep_vector(job, tile, &row, at, tile->columns.count % LANES, sweep);
    if (sweep.action == SUM_GRADIENTS && sweep.weights_of_rows && job->weight) {
        lane sums = sums_across(row.weight_sum, row.bias_sum);
        tile->weight_sums[weight] += sums[0];
        tile->bias_sums[weight] += sums[LANES - 1];
    }
    return row;
}

ALWAYS_INLINE void sweep_tile(const Normalize *original_job, const Tile *original_tile, Sweep sweep) {
    const Normalize job = *original_job; /* or every store could be changing them */
    const Tile tile = *original_tile;
    bool sums_rows = !sweep.sets_of_columns && is_sum(sweep.action);
    int64_t weight = tile.rows.first % job.rows;
    for (int64_t first = 0; first < tile.rows.count; first += LANES) {
        lane firsts[LANES], seconds[LANES];
        int count = (int)MIN(LANES, tile.rows.count - first);
        for (int index = 0; index < count; index++, weight = weight + 1 < job.rows ? weight + 1 : 0) {
            Row row = sweep_row(&job, &tile, first + index, weight, sweep);
            firsts[index] = row.first_sum;
            seconds[index] = row.second_sum;
        }
        if (!sums_rows)
            continue;
        for (int index = count; index < LANES; index++)
            firsts[index] = seconds[index] = lane_of(0);
        lane_store(tile.of_line[FIRST_PART] + first, each_across(firsts, false));
        lane_store(tile.of_line[SECOND_PART] + first, each_across(seconds, false));
    }
}

ALWAYS_INLINE void sweep_with(const Normalize *job, const Tile *tile, Action action) {
    bool weights_of_rows = job->weights_of_rows || !job->weight || action == SUM_VALUES;
    if (job->sets_of_columns && weights_of_rows)
        sweep_tile(job, tile, (Sweep){action, true, true});
    else if (job->sets_of_columns)
        sweep_tile(job, tile, (Sweep){action, true, false});
    else if (weights_of_rows)
        sweep_tile(job, tile, (Sweep){action, false, true});
    else
        sweep_tile(job, tile, (Sweep){action, false, false});
}

#define EACH_LINE_VECTOR(tile) for (int64_t at = 0; at < (tile)->lines.count; at += LANES)

/* Leaves each line's sums, of a sweep's term and of that times x, in FIRST and SECOND. */
ALWAYS_INLINE void sum_lines(const Normalize *job, const Tile *tile, Action action) {
    Tile part = *tile;
    Range *along = job->sets_of_columns ? &part.rows : &part.columns;
    Range whole = *along;
    int64_t length = job->sets_of_columns ? SUM_LENGTH : SUM_LENGTH * LANES;
    for (int64_t first = whole.first; first < range_end(whole); first += length) {
        *along = range_block(first, length, range_end(whole));
        sweep_with(job, &part, action);
        for (int sum = 0; sum < 2; sum++)
            EACH_LINE_VECTOR(tile) {
                float *total = tile->of_line[FIRST + sum] + at, *own = tile->of_line[FIRST_PART + sum] + at;
                lane_store(total, lane_load(own) + (first > whole.first ? lane_load(total) : lane_of(0)));
                lane_store(own, lane_of(0));
            }
    }
}

static void act_alone(const Normalize *job, const Tile *tile, Action action) {
    switch (action) {
    case SUM_VALUES: sum_lines(job, tile, SUM_VALUES); break;
    case SUM_GRADIENTS: sum_lines(job, tile, SUM_GRADIENTS); break;
    case WRITE_OUTPUT: sweep_with(job, tile, WRITE_OUTPUT); break;
    case WRITE_GRADIENT: sweep_with(job, tile, WRITE_GRADIENT); break;
    }
}

/* ---- Sharing a tile's rows. The tile has the first task's arrays ---- */

typedef struct {
    const Work *work;
    const Tile *tile;
    Action action;
} Shared;

static void rows_task(void *context, int task, [[maybe_unused]] int thread) {
    const Shared *shared = context;
    Tile part = *shared->tile;
    part.rows = range_part(part.rows.count, 1, shared->work->tasks, task);
    part.rows.first += shared->tile->rows.first;
    part.ahead = part.sums_ahead = TILE_FLOATS;
    ptrdiff_t distance = task * shared->work->task_step;
    for (int which = FIRST; which < LINE_ARRAYS && is_sum(shared->action); which++)
        part.of_line[which] += distance;
    part.weight_sums += distance;
    part.bias_sums += distance;
    act_alone(shared->work->job, &part, shared->action);
}

static void act(const Work *work, const Tile *tile, Action action) {
    if (!work->shares_rows) {
        act_alone(work->job, tile, action);
        return;
    }
    pool_run(work->pool, work->tasks, rows_task, &(Shared){work, tile, action});
    for (int task = 1; task < work->tasks && is_sum(action); task++)
        for (int which = FIRST; which <= SECOND; which++)
            EACH_LINE_VECTOR(tile) {
                float *total = tile->of_line[which] + at;
                lane_store(total, lane_load(total) + lane_load(total + task * work->task_step));
            }
}

/* ---- Statistics ---- */

static void clear_lines(const Tile *tile, LineArray which) {
    memset(tile->of_line[which], 0, sizeof(float) * (size_t)round_up(tile->lines.count, LANES));
}

static void share_in_groups(float *sums, int64_t count, int64_t group) {
    for (float *first = sums; first < sums + count; first += group) {
        double total = 0;
        for (int64_t line = 0; line < group; line++)
            total += first[line];
        for (int64_t line = 0; line < group; line++)
            first[line] = (float)total;
    }
}

/* Leaves means over each line's whole set in FIRST and SECOND. */
static void average(const Work *work, const Tile *tile, Action action) {
    const Normalize *job = work->job;
    act(work, tile, action);
    float share = 1 / (float)((job->sets_of_columns ? job->rows : job->columns) * job->group);
    for (int which = FIRST; which <= SECOND; which++) {
        EACH_LINE_VECTOR(tile) {
            lane_store(tile->of_line[which] + at, lane_load(tile->of_line[which] + at) * share);
        }
        if (job->group > 1)
            share_in_groups(tile->of_line[which], tile->lines.count, job->group);
    }
}

/* Measures around MEAN, and moves that. False if it moved so far that the variance has lost digits. */
static bool measure(const Work *work, const Tile *tile) {
    const Normalize *job = work->job;
    average(work, tile, SUM_VALUES);
    lane strays = {};
    EACH_LINE_VECTOR(tile) {
        lane drift = job->centers ? lane_load(tile->of_line[FIRST] + at) : lane_of(0);
        lane variance = lane_load(tile->of_line[SECOND] + at) - drift * drift;
        lane_store(tile->of_line[MEAN] + at, lane_load(tile->of_line[MEAN] + at) + drift);
        lane_store(tile->of_line[INVERSE_DEVIATION] + at, inverse_deviation_of(job, variance));
        strays = lane_if_at_most(drift * drift, 16 * variance, strays, lane_of(1));
    }
    return sum_across(strays)[0] == 0;
}

static void copy_statistics(const Work *work, const Tile *tile, bool saving) {
    for (int which = MEAN; which <= INVERSE_DEVIATION; which++) {
        float *saved = work->job->statistics + which * work->all_lines + tile->lines.first;
        EACH_LINE_VECTOR(tile) {
            if (saving)
                lane_store_first(saved + at, lane_load(tile->of_line[which] + at), tile->lines.count - at);
            else
                lane_store(tile->of_line[which] + at, lane_load_first(saved + at, tile->lines.count - at));
        }
    }
}

static void forward_tile(const Work *work, const Tile *tile) {
    clear_lines(tile, MEAN);
    if (!measure(work, tile))
        measure(work, tile);
    act(work, tile, WRITE_OUTPUT);
    if (work->job->statistics)
        copy_statistics(work, tile, true);
}

static void backward_tile(const Work *work, const Tile *tile) {
    const Normalize *job = work->job;
    copy_statistics(work, tile, false);
    average(work, tile, SUM_GRADIENTS);
    if (!job->input_gradient)
        return;
    if (!job->centers) /* no gradient flows through a mean that is not taken */
        clear_lines(tile, FIRST);
    const Normalize settings = *job; /* or every store could be changing them */
    EACH_LINE_VECTOR(tile) {
        float *second = tile->of_line[SECOND] + at;
        lane_store(second, unless_at_floor(&settings, lane_load(tile->of_line[INVERSE_DEVIATION] + at),
                                           lane_load(second)));
    }
    act(work, tile, WRITE_GRADIENT);
}

/* ---- Tiles and tasks ---- */

static Work divide_work(const Device *device, const Normalize *job, bool backward) {
    int threads = pool_threads(device->pool);
    int64_t floats = job->matrices * job->rows * job->columns;
    Work work = {job, device->pool, .weights = job->weights_of_rows ? job->rows : job->columns};
    if (job->sets_of_columns) {
        work.all_lines = job->matrices * job->columns;
        work.tile_lines = MIN(round_up(TILE_COLUMNS, job->group), job->columns);
        work.tiles_per_matrix = divide_up(job->columns, work.tile_lines);
        work.tiles = job->matrices * work.tiles_per_matrix;
    } else {
        work.all_lines = job->matrices * job->rows;
        work.tile_lines = round_up(divide_up(TILE_FLOATS, round_up(job->columns, LANES)), job->group);
        work.tiles = divide_up(work.all_lines, work.tile_lines);
    }
    work.past_cache = outgrows_caches(floats) && job->columns % LINE_FLOATS == 0 &&
                      (!job->sets_of_columns || work.tile_lines % LINE_FLOATS == 0);
    /* Each task has its own sums for the weights, which must be cleared and added up. */
    int64_t most = backward ? MAX(threads, work.tiles / TILES_PER_GRADIENT / threads * threads) : work.tiles;
    work.tasks = task_count(device, floats, MIN(most, work.tiles));
    int sharers = task_count(device, job->rows * work.tile_lines, MIN(threads, job->rows / SHARED_ROWS));
    work.shares_rows = job->sets_of_columns && sharers > work.tiles;
    work.tasks = work.shares_rows ? sharers : work.tasks;
    work.line_step = padded_step(work.tile_lines);
    work.weight_step = backward ? padded_step(work.weights + LANES) : 0;
    /* Whole pages, or one core's prefetcher would take the lines that the next core is writing. */
    work.task_step = round_up(LINE_ARRAYS * work.line_step + 2 * work.weight_step, 1024);
    return work;
}

static float *sums_of_task(const Work *work, int task) {
    return (float *)work->job->workspace + task * work->task_step + LINE_ARRAYS * work->line_step;
}

static void place_tile(const Work *work, int64_t index, Tile *tile) {
    const Normalize *job = work->job;
    if (job->sets_of_columns) {
        int64_t matrix = index / work->tiles_per_matrix, part = index % work->tiles_per_matrix;
        tile->rows = (Range){matrix * job->rows, job->rows};
        tile->columns = range_block(part * work->tile_lines, work->tile_lines, job->columns);
        tile->lines = (Range){matrix * job->columns + tile->columns.first, tile->columns.count};
        bool is_last = part + 1 == work->tiles_per_matrix;
        tile->ahead = is_last ? job->rows * job->columns - tile->columns.first : work->tile_lines;
    } else {
        tile->rows = tile->lines = range_block(index * work->tile_lines, work->tile_lines, work->all_lines);
        tile->columns = (Range){0, job->columns};
        tile->ahead = work->tile_lines * job->columns;
    }
}

static void tiles_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    float *own = (float *)work->job->workspace + task * work->task_step;
    Tile tile = {.weight_sums = sums_of_task(work, task)};
    tile.past_cache = work->past_cache;
    tile.bias_sums = tile.weight_sums + work->weight_step;
    for (int which = 0; which < LINE_ARRAYS; which++)
        tile.of_line[which] = own + which * work->line_step;
    for (int other = 0; other < (work->shares_rows ? work->tasks : 1); other++)
        memset(own + other * work->task_step, 0,
               sizeof(float) * (size_t)(tile.bias_sums + work->weight_step - own));
    Range tiles = range_part(work->tiles, 1, work->shares_rows ? 1 : work->tasks, task);
    for (int64_t index = tiles.first; index < range_end(tiles); index++) {
        place_tile(work, index, &tile);
        (work->job->output_gradient ? backward_tile : forward_tile)(work, &tile);
    }
}

static void run_tiles(Work *work) {
    if (work->shares_rows)
        tiles_task(work, 0, 0);
    else
        pool_run(work->pool, work->tasks, tiles_task, work);
}

static void gather_gradient(const Work *work, ptrdiff_t offset, float *gradient) {
    for (int64_t at = 0; gradient && at < work->weights; at += LANES) {
        lane total = work->job->accumulate ? lane_load_first(gradient + at, work->weights - at) : lane_of(0);
        for (int task = 0; task < work->tasks; task++)
            total += lane_load(sums_of_task(work, task) + offset + at);
        lane_store_first(gradient + at, total, work->weights - at);
    }
}

NormalizeBytes PRIMITIVE(normalize_bytes)(Device *device, const Normalize *job) {
    Work forward = divide_work(device, job, false), backward = divide_work(device, job, true);
    int64_t floats = MAX(forward.tasks * forward.task_step, backward.tasks * backward.task_step);
    return (NormalizeBytes){sizeof(float) * 2 * (size_t)forward.all_lines, sizeof(float) * (size_t)floats};
}

void PRIMITIVE(normalize)(Device *device, const Normalize *job) {
    Work work = divide_work(device, job, false);
    run_tiles(&work);
}

void PRIMITIVE(normalize_backward)(Device *device, const Normalize *job) {
    Work work = divide_work(device, job, true);
    run_tiles(&work);
    gather_gradient(&work, 0, job->weight_gradient);
    gather_gradient(&work, work.weight_step, job->bias_gradient);
}
