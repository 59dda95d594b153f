/* Chooses a correlation's method and blocks from its shape alone, so that a run can be repeated exactly. */
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/knob.h"

/* Costs in cycles for one vector. */
static const double MULTIPLY = 0.5, COPY = 2, TRANSFORM = 3.5, FROM_L3 = 2.5, FROM_MEMORY = 7.5;

static Blocking with_method(const Correlation *correlation, const Method *method) {
    return (Blocking){
        .method = method,
        .cells = correlation->batch * divide_up(correlation->y.slide.outputs, method->tile) *
                 divide_up(correlation->x.slide.outputs, method->tile),
        .depth =
            (int)correlation->inputs.count * (method == &direct_method ? correlation_taps(correlation) : 1),
        .columns = (int)correlation->outputs.count,
    };
}

static double estimated_cycles(const Correlation *correlation, Blocking blocking) {
    double planes = blocking.method->planes;
    double column_vectors = (double)divide_up(blocking.columns, LANES);
    double moving = blocking.method == &direct_method ? COPY : TRANSFORM;
    double cells = (double)blocking.cells * planes *
                   ((double)divide_up(blocking.depth, LANES) + column_vectors) * moving;
    double weights = planes * blocking.depth * column_vectors;
    double products = weights * (double)blocking.cells * MULTIPLY;
    if (!correlation->predicting)
        return cells + products + weights * moving;
    /* Packed weights are fetched while the products run. */
    bool cached = weights * sizeof(lane) < 2 << 20;
    return cells + MAX(products, weights * (cached ? FROM_L3 : FROM_MEMORY) * LANES / LINE_FLOATS);
}

static bool suits_winograd(const Slide *slide) {
    return slide->taps == 3 && slide->stride == 1 && slide->dilation == 1;
}

static Blocking choose_method(const Correlation *correlation) {
    Blocking best = with_method(correlation, &direct_method);
    if (!suits_winograd(&correlation->y.slide) || !suits_winograd(&correlation->x.slide))
        return best;
    const Method *const others[] = {&winograd_2_method, &winograd_4_method};
    if (KNOB(K_METHOD, 0))
        return KNOB(K_METHOD, 0) == 1 ? best : with_method(correlation, others[KNOB(K_METHOD, 0) / 4]);
    for (int index = 0; index < COUNT_OF(others); index++) {
        Blocking other = with_method(correlation, others[index]);
        if (estimated_cycles(correlation, other) < estimated_cycles(correlation, best))
            best = other;
    }
    return best;
}

/* The block size, at most about `limit` and a multiple of `grain`, that cuts `total` most evenly. */
static int even_block(int64_t total, int64_t limit, int64_t grain) {
    int64_t blocks = divide_up(MAX(total, 1), MAX(limit / grain, 1) * grain);
    return (int)round_up(divide_up(MAX(total, 1), blocks), grain);
}

static void block_by_cells(const Device *device, const Correlation *correlation, int64_t effort,
                           Blocking *blocking) {
    int64_t planes = blocking->method->planes;
    blocking->panel = even_block(blocking->columns, PANEL, LANES);
    blocking->column_block =
        even_block(blocking->columns, planes > 1 ? KNOB(K_WCB, 64) : KNOB(K_DCB, 512), blocking->panel);
    blocking->depth_block = even_block(blocking->depth, KNOB(K_DB, 512), LANES);
    blocking->parts = task_count(device, effort, divide_up(blocking->cells, 4));
    if (correlation->partner) /* each part keeps its own weight gradients */
        blocking->parts = MIN(blocking->parts, pool_threads(device->pool));

    int64_t sides = (correlation->sink != NULL) + (correlation->partner != NULL);
    int64_t per_cell = planes * (blocking->depth + sides * blocking->column_block);
    int64_t weights = planes * blocking->depth * blocking->columns * sides;
    int64_t fewest = weights > KNOB(K_BIGW, 128) << 10
                         ? (correlation->partner ? KNOB(K_MINB, 96) : KNOB(K_MINF, 48))
                         : KNOB(K_MINS, 24);
    int64_t cells = CLAMP((KNOB(K_L2, 64) << 10) / per_cell, fewest, KNOB(K_MAXC, 192));
    blocking->cell_block = even_block(divide_up(blocking->cells, blocking->parts), cells, 2);
}

static void block_by_columns(const Device *device, int64_t effort, Blocking *blocking) {
    int64_t planes = blocking->method->planes;
    int threads = MIN(pool_threads(device->pool), task_count(device, effort, INT32_MAX));
    int64_t width =
        CLAMP(divide_up(blocking->columns, threads), 2 * LANES, planes > 1 ? KNOB(K_CW, 64) : KNOB(K_CD, 64));
    blocking->panel = even_block(blocking->columns, MIN(width, PANEL), LANES);
    blocking->column_block = even_block(blocking->columns, width, blocking->panel);
    blocking->depth_block =
        even_block(blocking->depth, planes > 1 ? KNOB(K_CDW, 64) : KNOB(K_CDD, 256), LANES);
    blocking->cell_block = even_block(blocking->cells,
                                      CLAMP((KNOB(K_L3, 3) << 20) / (planes * MAX(blocking->depth, 1)), 64,
                                            planes > 1 ? KNOB(K_CCW, 256) : KNOB(K_CCD, 1024)),
                                      2);
    int64_t blocks = divide_up(blocking->columns, blocking->column_block);
    blocking->parts = (int)CLAMP(threads / blocks, 1, divide_up(blocking->cell_block, 8));
}

Blocking choose_blocking(const Device *device, const Correlation *correlation) {
    Blocking blocking = choose_method(correlation);
    int64_t planes = blocking.method->planes;
    int64_t weights = planes * blocking.depth * blocking.columns;
    int64_t effort = weights + blocking.cells * (weights / 8 + planes * (blocking.depth + blocking.columns));
    int64_t cells_each = blocking.cells / pool_threads(device->pool);
    blocking.by_columns = blocking.columns > 2 * LANES &&
                          cells_each * 8 < blocking.columns * (correlation->predicting ? KNOB(K_BYP, 2)
                                                               : planes > 1            ? KNOB(K_BYW, 8)
                                                                                       : KNOB(K_BYD, 8));
    if (blocking.by_columns)
        block_by_columns(device, effort, &blocking);
    else
        block_by_cells(device, correlation, effort, &blocking);
    return blocking;
}
