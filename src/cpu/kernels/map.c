/*
 * Element-wise formulas and reductions, tile by tile. A unit is the tiles that go to the same outputs; they
 * are its steps. Without a fold a unit has one step. With one, its steps are folded value by value into a
 * tile, whose own rows or columns are folded last.
 */
#include "compute/map_space.h"
#include "cpu/kernels/fold.h"
#include "cpu/kernels/formula.h"
#include "cpu/kernels/tiling.h"

#include <stdlib.h>

enum {
    STRIP_VECTORS = 4,
    STRIP_ROWS = 8, /* fewer do not repay reading memory out of order */
    PARTIAL_FLOATS = 32 << 10,
    IN_PLACE_FLOATS = 16 << 10,
    TRANSPOSING_WIDTH = 64,    /* leaves a tile enough rows to use the whole of each cache line */
    FETCHED_FLOATS = 64 << 10, /* a smaller tensor is likely to be in a cache already */
};

typedef struct {
    float *data;
    View *view;
    int wanted;
    bool accumulate;
} Result;

typedef struct {
    const Map *job;
    View space;                        /* only its sizes count: those that all views broadcast to */
    View views[OPERANDS + MAP_INPUTS]; /* those in use */
    int view_count;
    const float *data[OPERANDS]; /* Null for an operand that is not read */
    View *operands[OPERANDS];
    Result results[MAP_INPUTS]; /* only the first may fold */
    int result_count;
    Fold fold;
    float gradient_scale, result_scale;
    bool fetches, past_cache;

    int rank;
    bool folds[MAX_VIEW_RANK], any_folds;
    int64_t tile[MAX_VIEW_RANK];  /* a tile's size on each axis */
    int64_t tiles[MAX_VIEW_RANK]; /* and how many there are */
    int64_t units, steps;
    int tasks;
    /* Where units are few, several tasks take a share of each one's steps, and leave partial results. */
    int64_t shares, unit_floats;
    float *partials;
} Plan;

/* What one task keeps. */
typedef struct {
    int64_t position[MAX_VIEW_RANK], rows, width;
    Tile gathered[OPERANDS]; /* an operand that repeats is gathered only once */
    TileBuffer buffers[OPERANDS], values, folded;
} Walk;

/* ---- Walking ---- */

/* Goes to a step, on the axes that fold, or to a unit, on the others. */
static void go_to(const Plan *plan, Walk *walk, bool step, int64_t index) {
    for (int axis = plan->rank - 1; axis >= 0; axis--)
        if (plan->folds[axis] == step && plan->tiles[axis] > 1) {
            walk->position[axis] = index % plan->tiles[axis] * plan->tile[axis];
            index /= plan->tiles[axis];
        }
    int row = plan->rank - 2, column = plan->rank - 1;
    walk->rows = MIN(plan->tile[row], plan->views->sizes[row] - walk->position[row]);
    walk->width = MIN(plan->tile[column], plan->views->sizes[column] - walk->position[column]);
}

static Tile current_tile(const Walk *walk, const View *view) {
    return tile_at(view, walk->position, walk->rows, walk->width);
}

static const float *read_operand(const Plan *plan, Walk *walk, int index) {
    Tile tile = current_tile(walk, plan->operands[index]), *last = &walk->gathered[index];
    if (tile_is_dense(tile))
        return plan->data[index] + tile.offset;
    if (tile.offset != last->offset || tile.rows > last->rows || tile.width != last->width) {
        tile_gather(tile, plan->data[index], &walk->buffers[index]);
        *last = tile;
    }
    return walk->buffers[index].values;
}

static FormulaRun read_operands(const Plan *plan, Walk *walk) {
    FormulaRun run = {plan->job,
                      plan->results->wanted,
                      plan->gradient_scale,
                      .to = walk->values.values,
                      .count = walk->rows * walk->width,
                      .ahead = plan->fetches ? TILE_FLOATS : 0};
    for (int index = 0; index < OPERANDS; index++)
        run.operands[index] = plan->data[index] ? read_operand(plan, walk, index) : run.operands[0];
    return run;
}

/* Those from `first` on, which do not fold. */
static void write_results(const Plan *plan, Walk *walk, FormulaRun run, int first) {
    for (const Result *result = plan->results + first; result < plan->results + plan->result_count;
         result++) {
        Tile tile = current_tile(walk, result->view);
        bool direct = tile_is_dense(tile) && !result->accumulate;
        run.wanted = result->wanted;
        run.to = direct ? result->data + tile.offset : walk->values.values;
        run.past_cache =
            direct && plan->past_cache && (uintptr_t)run.to % 64 == 0 && run.count % LINE_FLOATS == 0;
        formula_run(&run);
        if (!direct)
            tile_scatter(tile, run.to, result->data, result->accumulate);
    }
}

/* ---- Folding ---- */

ALWAYS_INLINE void fold_strip(Fold fold, float *into, const float *values, int64_t rows, ptrdiff_t step,
                              int vectors, int64_t width) {
    lane results[STRIP_VECTORS];
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
        results[vector] = lane_load_first(into + vector * LANES, width);
    for (int64_t row = 0; row < rows; row++, values += step) {
        UNROLL
        for (int vector = 0; vector < vectors; vector++) {
            fetch_ahead(values + vector * LANES);
            results[vector] =
                fold_two(fold, results[vector], lane_load_first(values + vector * LANES, width));
        }
    }
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
        lane_store_first(into + vector * LANES, results[vector], width);
}

/* Folds each of the rows into one. */
ALWAYS_INLINE void fold_into_as(Fold fold, float *into, const float *values, int64_t rows, int64_t width) {
    int64_t at = 0;
    for (; at + STRIP_VECTORS * LANES <= width; at += STRIP_VECTORS * LANES)
        fold_strip(fold, into + at, values + at, rows, width, STRIP_VECTORS, LANES);
    for (; at < width; at += LANES)
        fold_strip(fold, into + at, values + at, rows, width, 1, width - at);
}

/* `to` may be `values`. */
ALWAYS_INLINE void fold_rows_as(Fold fold, float *to, const float *values, int64_t rows, int64_t width) {
    for (int64_t first = 0; first < rows; first += LANES) {
        lane vectors[LANES];
        if (width <= LANES && first + LANES <= rows) { /* short rows are not worth a loop each */
            int_lane inside = lane_indices() < (int)width;
            UNROLL
            for (int row = 0; row < LANES; row++)
                vectors[row] = lane_select(inside, lane_load_first(values + (first + row) * width, width),
                                           fold_start(fold));
        } else {
            for (int64_t row = first; row < first + LANES; row++)
                vectors[row - first] = row < rows ? fold_to_vector(fold, values + row * width, width) : ZERO;
        }
        lane_store(to + first, fold_each_vector(fold, vectors));
    }
}

static void fold_into(Fold fold, float *into, const float *values, int64_t rows, int64_t width) {
    switch (fold) {
    case FOLD_MAX: fold_into_as(FOLD_MAX, into, values, rows, width); break;
    case FOLD_MIN: fold_into_as(FOLD_MIN, into, values, rows, width); break;
    case FOLD_PRODUCT: fold_into_as(FOLD_PRODUCT, into, values, rows, width); break;
    default: fold_into_as(FOLD_SUM, into, values, rows, width);
    }
}

static void fold_rows(Fold fold, float *to, const float *values, int64_t rows, int64_t width) {
    switch (fold) {
    case FOLD_MAX: fold_rows_as(FOLD_MAX, to, values, rows, width); break;
    case FOLD_MIN: fold_rows_as(FOLD_MIN, to, values, rows, width); break;
    case FOLD_PRODUCT: fold_rows_as(FOLD_PRODUCT, to, values, rows, width); break;
    default: fold_rows_as(FOLD_SUM, to, values, rows, width);
    }
}

static bool passes_input_on(const Plan *plan) {
    return plan->job->formula == MAP_COPY && plan->results->wanted == VALUE;
}

static const float *step_values(const Plan *plan, Walk *walk, int64_t step) {
    go_to(plan, walk, true, step);
    FormulaRun run = read_operands(plan, walk);
    write_results(plan, walk, run, 1);
    if (passes_input_on(plan))
        return run.operands[0];
    formula_run(&run);
    return run.to;
}

/* Leaves the result in walk->folded. A step that is smaller than the first has fewer rows, or only one. */
static void fold_steps(const Plan *plan, Walk *walk, Range steps) {
    bool down = plan->folds[plan->rank - 2], across = plan->folds[plan->rank - 1];
    float *folded = walk->folded.values;
    go_to(plan, walk, true, 0);
    int64_t rows = walk->rows, width = walk->width;
    if (plan->steps == 1 && !down) {
        fold_rows(plan->fold, folded, step_values(plan, walk, 0), rows, width);
        return;
    }
    /* Rows that fill a strip are folded in registers, step by step, and need no tile of results. */
    bool at_once = down && width >= STRIP_VECTORS * LANES && rows >= STRIP_ROWS;
    rows = at_once ? 1 : rows;
    lane start = fold_start(plan->fold);
    for (int64_t at = 0; at < rows * width; at += LANES)
        lane_store(folded + at, start);
    for (int64_t step = steps.first; step < range_end(steps); step++) {
        const float *values = step_values(plan, walk, step);
        fold_into(plan->fold, folded, values, at_once ? walk->rows : 1,
                  (at_once ? 1 : walk->rows) * walk->width);
    }
    for (; down && rows > 1; rows -= rows / 2)
        fold_into(plan->fold, folded, folded + (rows - rows / 2) * width, 1, rows / 2 * width);
    if (across)
        fold_rows(plan->fold, folded, folded, rows, width);
}

static void write_folded(const Plan *plan, Walk *walk, float *folded) {
    go_to(plan, walk, true, 0);
    Tile tile = current_tile(walk, plan->results->view);
    tile.rows = plan->folds[plan->rank - 2] ? 1 : tile.rows;
    if (plan->folds[plan->rank - 1])
        tile = (Tile){tile.offset, 1, tile.rows, 0, tile.row_step};
    for (int64_t at = 0; plan->result_scale != 1 && at < tile.rows * tile.width; at += LANES)
        lane_store(folded + at, lane_load(folded + at) * plan->result_scale);
    tile_scatter(tile, folded, plan->results->data, plan->results->accumulate);
}

static void start_walk(Walk *walk) {
    memset(walk, 0, offsetof(Walk, buffers));
}

static void map_task(void *context, int task, [[maybe_unused]] int thread) {
    const Plan *plan = context;
    Walk walk;
    start_walk(&walk);
    Range pieces = range_part(plan->units * plan->shares, 1, plan->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++) {
        go_to(plan, &walk, false, plan->shares > 1 ? piece % plan->units : piece);
        if (!plan->any_folds) {
            write_results(plan, &walk, read_operands(plan, &walk), 0);
        } else if (plan->shares == 1) {
            fold_steps(plan, &walk, (Range){0, plan->steps});
            write_folded(plan, &walk, walk.folded.values);
        } else {
            fold_steps(plan, &walk, range_part(plan->steps, 1, plan->shares, piece / plan->units));
            memcpy(plan->partials + piece * plan->unit_floats, walk.folded.values,
                   (size_t)plan->unit_floats * sizeof(float));
        }
    }
}

/* Its large frame is to be taken only when it is needed. */
[[gnu::noinline]] static void run_in_shares(Device *device, Plan *plan) {
    alignas(64) float partials[PARTIAL_FLOATS];
    plan->partials = partials;
    pool_run(device->pool, plan->tasks, map_task, plan);
    plan->partials = nullptr;
    int64_t share_floats = plan->units * plan->unit_floats;
    for (int64_t share = 1; share < plan->shares; share++)
        fold_into(plan->fold, partials, partials + share * share_floats, 1, share_floats);
    Walk walk;
    start_walk(&walk);
    for (int64_t unit = 0; unit < plan->units; unit++) {
        go_to(plan, &walk, false, unit);
        write_folded(plan, &walk, partials + unit * plan->unit_floats);
    }
}

/* ---- Planning ---- */

static View *add_view(Plan *plan, const View *view) {
    View *added = &plan->views[plan->view_count++];
    spread_view(view, &plan->space, added);
    return added;
}

static void add_operand(Plan *plan, int index, const float *data, const View *view, const float *constant) {
    static const View everywhere = {};
    plan->data[index] = data ? data : constant;
    plan->operands[index] = add_view(plan, data ? view : &everywhere);
}

static void start_plan(Plan *plan, const Map *job, const View *space) {
    *plan = (Plan){job, *space, .gradient_scale = 1, .result_scale = 1};
    for (int index = 0; index < formula_inputs(job->formula); index++) {
        const MapOperand *input = &job->inputs[index];
        add_operand(plan, index, input->data, &input->view, &input->constant);
    }
}

static void simplify(Plan *plan) {
    View *views = plan->views;
    simplify_by_largest(views, plan->view_count);
    for (View *view = views; view < views + plan->view_count; view++)
        if (view->rank == 1)
            *view = (View){2, {1, view->sizes[0]}, {0, view->strides[0]}, view->offset};
    plan->rank = views->rank;
}

/* Such a tile needs no buffer, so it may be larger. */
static bool folds_rows_in_place(const Plan *plan) {
    const View *view = plan->operands[0];
    return plan->fetches && passes_input_on(plan) && plan->rank == 2 && !plan->folds[0] && plan->folds[1] &&
           view->strides[1] == 1 && view->strides[0] == view->sizes[1] && view->sizes[1] <= IN_PLACE_FLOATS;
}

static Tile tile_size(const Plan *plan) {
    int row = plan->rank - 2, column = plan->rank - 1;
    int64_t width = plan->views->sizes[column];
    if (folds_rows_in_place(plan))
        return (Tile){.rows = MIN(IN_PLACE_FLOATS / width, TILE_FLOATS), .width = width};
    width = MIN(width, TILE_FLOATS);
    for (const View *view = plan->views; view < plan->views + plan->view_count; view++)
        if (!plan->any_folds && view->strides[row] == 1 && llabs(view->strides[column]) > 1)
            width = MIN(width, TRANSPOSING_WIDTH);
    /* Only tiles of whole cache lines can go past the cache. */
    int64_t rows = TILE_FLOATS / width, to_fill_lines = LINE_FLOATS / MIN(width & -width, LINE_FLOATS);
    return (Tile){.rows = rows > to_fill_lines ? rows - rows % to_fill_lines : rows, .width = width};
}

static void cut_into_tiles(Plan *plan) {
    int row = plan->rank - 2, column = plan->rank - 1;
    Tile tile = tile_size(plan);
    plan->units = plan->steps = 1;
    for (int axis = 0; axis < plan->rank; axis++) {
        int64_t size = plan->views->sizes[axis];
        plan->tile[axis] = axis == column ? tile.width : axis == row ? MIN(tile.rows, size) : 1;
        plan->tiles[axis] = divide_up(size, plan->tile[axis]);
        *(plan->folds[axis] ? &plan->steps : &plan->units) *= plan->tiles[axis];
    }
    plan->unit_floats =
        round_up((plan->folds[row] ? 1 : plan->tile[row]) * (plan->folds[column] ? 1 : tile.width), LANES);
}

static void run_plan(Device *device, Plan *plan) {
    simplify(plan);
    for (int axis = 0; axis < plan->rank; axis++) {
        plan->folds[axis] = plan->results->view->strides[axis] == 0 && plan->views->sizes[axis] > 1;
        plan->any_folds |= plan->folds[axis];
    }
    int64_t count = view_count(plan->space);
    plan->fetches = count >= FETCHED_FLOATS;
    cut_into_tiles(plan);
    int64_t touched = 0;
    for (int index = 0; index < plan->view_count; index++)
        touched += distinct_values(&plan->views[index]);
    plan->past_cache = outgrows_caches(MAX(touched / 2, distinct_values(plan->results->view)));
    for (int index = 0; index < OPERANDS; index++)
        plan->past_cache &= plan->data[index] != plan->results->data;
    plan->tasks = task_count(device, count, plan->units * plan->steps);
    int64_t room = PARTIAL_FLOATS / (plan->units * plan->unit_floats);
    plan->shares = MAX(1, MIN(MIN(room, plan->steps), divide_up(plan->tasks, plan->units)));
    plan->tasks = (int)MIN(plan->tasks, plan->units * plan->shares);
    if (plan->shares > 1)
        run_in_shares(device, plan);
    else
        pool_run(device->pool, plan->tasks, map_task, plan);
}

void PRIMITIVE(map)(Device *device, const Map *job) {
    Plan plan;
    View space;
    find_space(job, &space);
    start_plan(&plan, job, &space);
    plan.results[plan.result_count++] =
        (Result){job->output, add_view(&plan, &job->view), VALUE, job->accumulate};
    plan.fold = job->fold;
    plan.result_scale = fold_scale(job, &space);
    run_plan(device, &plan);
}

static void add_gradient(Plan *plan, int index) {
    const MapOperand *input = &plan->job->inputs[index];
    plan->results[plan->result_count++] =
        (Result){input->gradient, add_view(plan, &input->view), index, input->accumulate};
}

void PRIMITIVE(map_backward)(Device *device, const Map *job) {
    View space;
    find_space(job, &space);
    GradientPass passes[MAP_INPUTS];
    int count = find_gradient_passes(job, &space, passes);
    for (const GradientPass *pass = passes; pass < passes + count; pass++) {
        Plan plan;
        start_plan(&plan, job, &space);
        add_operand(&plan, GRADIENT, job->output_gradient, &job->view, &job->loss_scale);
        plan.gradient_scale = fold_scale(job, &space);
        for (int index = 0; index < pass->count; index++)
            add_gradient(&plan, pass->inputs[index]);
        run_plan(device, &plan);
    }
}
