/* Chooses a correlation's method and blocks from its shape alone, so that a run can be repeated exactly. */
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/knob.h"

/* Costs in cycles for one vector. */
static const double MULTIPLY = 0.5, COPY = 2, TRANSFORM = 3.5, FROM_L3 = 2.5;

static Blocking with_method(const Correlation *correlation, const Method *method, int per_word) {
    return (Blocking){
        .method = method,
        .cells = correlation->batch * divide_up(correlation->y.slide.outputs, method->tile) *
                 divide_up(correlation->x.slide.outputs, method->tile),
        .depth =
            (int)correlation->inputs.count * (method == &direct_method ? correlation_taps(correlation) : 1),
        .columns = (int)correlation->outputs.count,
        .per_word = per_word,
    };
}

static double estimated_cycles(const Correlation *correlation, Blocking blocking) {
    double planes = blocking.method->planes;
    double products = correlation_products(correlation);
    double input_vectors = (double)divide_up(blocking.depth, LANES);
    double column_vectors = (double)divide_up(blocking.columns, LANES);
    double moving = blocking.method == &direct_method ? COPY : TRANSFORM;
    double rounding = blocking.per_word == 2 ? KNOB(K_ROUND, 30) / 10. : 0;
    double per_cell = input_vectors * (moving + products * rounding) +
                      column_vectors * (products * moving + (correlation->partner ? rounding : 0));
    double cells = (double)blocking.cells * planes * per_cell;
    double weights = planes * blocking.depth * column_vectors;
    /* One vector of sums cannot hide the latency of the bf16 instruction. */
    double multiply = blocking.per_word == 1 ? MULTIPLY
                      : column_vectors > 1   ? MULTIPLY * 0.55
                                             : MULTIPLY * 0.8;
    double multiplying = products * weights * (double)blocking.cells * multiply;
    if (!correlation->predicting)
        return cells + multiplying + weights * (products * moving + rounding);
    /* Packed weights are fetched while the products run. */
    double lines = weights * LANES / LINE_FLOATS / blocking.per_word;
    return cells +
           MAX(multiplying, lines * (lines * 64 < KNOB(K_CACHED, 2) << 20 ? FROM_L3 : KNOB(K_MEM, 9)));
}

static bool suits_winograd(const Slide *slide) {
    return slide->taps == 3 && slide->stride == 1 && slide->dilation == 1;
}

static Blocking choose_method(const Device *device, const Correlation *correlation) {
    /* F(4, 3) magnifies rounding too much for bf16. */
    static const struct {
        const Method *method;
        int per_word;
    } others[] = {
        {&direct_method, 2}, {&winograd_2_method, 1}, {&winograd_2_method, 2}, {&winograd_4_method, 1}};
    bool winograd = suits_winograd(&correlation->y.slide) && suits_winograd(&correlation->x.slide);
    Blocking best = with_method(correlation, &direct_method, 1);
    for (int index = 0; index < COUNT_OF(others); index++) {
        if ((others[index].method != &direct_method && !winograd) ||
            (others[index].per_word == 2 && device->precision != TYPE_BF16))
            continue;
        Blocking other = with_method(correlation, others[index].method, others[index].per_word);
        if (KNOB(K_METHOD, 0) == index + 1)
            return other;
        if (KNOB(K_METHOD, 0) == 9 && index == 3)
            return with_method(correlation, &winograd_4_method, 2);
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

    int64_t sides = correlation_products(correlation);
    int64_t per_cell = planes * (blocking->depth + sides * blocking->column_block);
    int64_t weights = planes * blocking->depth * blocking->columns * sides;
    int64_t fewest = weights > KNOB(K_BIGW, 128) << 10
                         ? (correlation->partner ? KNOB(K_MINB, 96) : KNOB(K_MINF, 48))
                         : KNOB(K_MINS, 24);
    int64_t cells = CLAMP((KNOB(K_L2, 64) << 10) / per_cell, fewest, KNOB(K_MAXC, 192));
    blocking->cell_block = even_block(divide_up(blocking->cells, blocking->parts), cells, 2);
}

static void block_by_columns(const Device *device, const Correlation *correlation, int64_t effort,
                             Blocking *blocking) {
    int64_t planes = blocking->method->planes;
    int threads = MIN(pool_threads(device->pool), task_count(device, effort, INT32_MAX));
    int64_t width = CLAMP(divide_up(blocking->columns, threads), 2 * LANES,
                          planes > 1 ? KNOB(K_CW, 64) : KNOB(K_CD, 256));
    blocking->panel = even_block(blocking->columns, MIN(width, PANEL), LANES);
    blocking->column_block = even_block(blocking->columns, width, blocking->panel);
    blocking->depth_block =
        even_block(blocking->depth, planes > 1 ? KNOB(K_CDW, 64) : KNOB(K_CDD, 256), LANES);
    blocking->cell_block = even_block(blocking->cells,
                                      CLAMP((KNOB(K_L3, 3) << 20) / (planes * MAX(blocking->depth, 1)), 64,
                                            planes > 1 ? KNOB(K_CCW, 256) : KNOB(K_CCD, 1024)),
                                      2);
    int64_t blocks = divide_up(blocking->columns, blocking->column_block);
    /* Reading the inputs again is quicker than fetching them from other cores, until there is little else to
     * do. */
    blocking->shares_inputs =
        blocking->columns < 32 * threads || planes * blocking->depth * blocking->cell_block > 512 << 10;
    blocking->column_parts = (int)(blocking->shares_inputs ? blocks : MIN(threads, blocks));
    blocking->parts = (int)CLAMP(threads / blocks, 1, divide_up(blocking->cell_block, 8));
    /* With only gradients to compute, each thread takes the rows of the weights that it will then update. */
    if (!correlation->sink && planes == 1 && blocking->depth >= 2 * threads * MAX(blocking->cells, LANES)) {
        blocking->column_parts = 1;
        blocking->parts = threads;
        blocking->shares_inputs = false;
    }
}

Blocking choose_blocking(const Device *device, const Correlation *correlation) {
    Blocking blocking = choose_method(device, correlation);
    int64_t planes = blocking.method->planes;
    int64_t weights = planes * blocking.depth * blocking.columns;
    int64_t effort = weights + blocking.cells * (weights / 8 + planes * (blocking.depth + blocking.columns));
    int64_t cells_each = blocking.cells / pool_threads(device->pool);
    blocking.by_columns = blocking.columns > 2 * LANES &&
                          cells_each * 8 < blocking.columns * (correlation->predicting ? KNOB(K_BYP, 2)
                                                               : planes > 1            ? KNOB(K_BYW, 4)
                                                                                       : KNOB(K_BYD, 4));
    if (blocking.by_columns)
        block_by_columns(device, correlation, effort, &blocking);
    else
        block_by_cells(device, correlation, effort, &blocking);
    if (correlation->predicting && planes > 1) /* so that the packed weights are read in order */
        blocking.depth_block = (int)round_up(blocking.depth, LANES);
    blocking.fetches_weights = (correlation->predicting || (KNOB(K_FW, 0) && !blocking.by_columns &&
                                                            planes > 1 && weights > KNOB(K_FW, 0) << 10)) &&
                               weights > KNOB(K_FETCH, 64) << 10;
    return blocking;
}
