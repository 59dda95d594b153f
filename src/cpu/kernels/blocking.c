/* Chooses a correlation's method and blocks from its shape alone, so that a run can be repeated exactly. */
#include "cpu/kernels/correlation.h"

/* Costs in cycles: for one vector, and for one cache line. */
constexpr double MULTIPLY = 0.5;
constexpr double COPY = 2;
constexpr double TRANSFORM = 3.5;
constexpr double ROUND = 3;
constexpr double FROM_L3 = 2.5;
constexpr double FROM_MEMORY = 9;

/* How many floats a block may take of each cache, with room left for what streams through. */
enum { L2_FLOATS = 64 << 10, SHARED_FLOATS = 512 << 10, L3_FLOATS = 3 << 20 };

/* The most that a block takes on each axis. Winograd's blocks hold this for every plane. */
typedef struct {
    int cells, depth, columns;
} Limits;

static const Limits DIRECT_BY_CELLS = {192, 512, 512}, WINOGRAD_BY_CELLS = {192, 512, 64};
static const Limits DIRECT_BY_COLUMNS = {1024, 256, 256}, WINOGRAD_BY_COLUMNS = {256, 64, 64};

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
    double rounding = blocking.per_word == 2 ? ROUND : 0;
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
    double floats = weights * LANES / blocking.per_word;
    return cells + MAX(multiplying, floats / LINE_FLOATS * (floats < SHARED_FLOATS ? FROM_L3 : FROM_MEMORY));
}

static bool suits(const Method *method, const Slide *slide) {
    return method == &direct_method || (slide->taps > 1 && slide->taps <= method->most_taps &&
                                        slide->stride == 1 && slide->dilation == 1);
}

static bool is_possible(const Device *device, const Correlation *correlation, const Method *method,
                        int per_word) {
    if (!suits(method, &correlation->y.slide) || !suits(method, &correlation->x.slide))
        return false;
    /* Six points magnify bf16's rounding to 1%: too much for outputs, but far below a gradient's noise. */
    return per_word == 1 ||
           (device->precision == TYPE_BF16 && (method->planes < 6 * 6 || correlation->partner));
}

static Blocking choose_method(const Device *device, const Correlation *correlation) {
    static const Method *const methods[] = {&direct_method, &winograd_2_3, &winograd_4_3, &winograd_2_5};
    Blocking best = with_method(correlation, &direct_method, 1);
    for (int index = 0; index < COUNT_OF(methods); index++)
        for (int per_word = 1; per_word <= 2; per_word++) {
            Blocking other = with_method(correlation, methods[index], per_word);
            if (is_possible(device, correlation, other.method, per_word) &&
                estimated_cycles(correlation, other) < estimated_cycles(correlation, best))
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
    Limits most = planes > 1 ? WINOGRAD_BY_CELLS : DIRECT_BY_CELLS;
    blocking->panel = even_block(blocking->columns, PANEL, LANES);
    blocking->column_block = even_block(blocking->columns, most.columns, blocking->panel);
    blocking->depth_block = even_block(blocking->depth, most.depth, LANES);
    blocking->parts = task_count(device, effort, divide_up(blocking->cells, 4));
    if (correlation->partner) /* each part keeps its own weight gradients */
        blocking->parts = MIN(blocking->parts, pool_threads(device->pool));

    int64_t sides = correlation_products(correlation);
    int64_t per_cell = planes * (blocking->depth + sides * blocking->column_block);
    /* Weights that do not stay in L2 come in again for each block, and take more cells to pay for. */
    bool weights_stay = planes * blocking->depth * blocking->columns * sides <= 2 * L2_FLOATS;
    int64_t fewest = weights_stay ? 24 : correlation->partner ? 96 : 48;
    int64_t cells = CLAMP(L2_FLOATS / per_cell, fewest, most.cells);
    blocking->cell_block = even_block(divide_up(blocking->cells, blocking->parts), cells, 2);
}

static void share_columns(const Correlation *correlation, int threads, Blocking *blocking) {
    int64_t planes = blocking->method->planes;
    /* Reading the inputs again beats fetching them from other cores, unless there is little else to do. */
    blocking->shares_inputs =
        blocking->columns < 32 * threads || planes * blocking->depth * blocking->cell_block > SHARED_FLOATS;
    int64_t blocks = divide_up(blocking->columns, blocking->column_block);
    blocking->column_parts = (int)(blocking->shares_inputs ? blocks : MIN(threads, blocks));
    blocking->parts = (int)CLAMP(threads / blocks, 1, divide_up(blocking->cell_block, 8));
    /* With only gradients to compute, each thread takes the rows of the weights that it will then update. */
    if (!correlation->sink && planes == 1 && blocking->depth >= 2 * MAX(blocking->cells, LANES) * threads) {
        blocking->column_parts = 1;
        blocking->parts = threads;
        blocking->shares_inputs = false;
    }
}

static void block_by_columns(const Device *device, const Correlation *correlation, int64_t effort,
                             Blocking *blocking) {
    int64_t planes = blocking->method->planes;
    Limits most = planes > 1 ? WINOGRAD_BY_COLUMNS : DIRECT_BY_COLUMNS;
    int threads = MIN(pool_threads(device->pool), task_count(device, effort, INT32_MAX));
    int64_t width = CLAMP(divide_up(blocking->columns, threads), 2 * LANES, most.columns);
    blocking->panel = even_block(blocking->columns, MIN(width, PANEL), LANES);
    blocking->column_block = even_block(blocking->columns, width, blocking->panel);
    blocking->depth_block = even_block(blocking->depth, most.depth, LANES);
    int64_t per_cell = planes * MAX(blocking->depth, 1);
    blocking->cell_block = even_block(blocking->cells, CLAMP(L3_FLOATS / per_cell, 64, most.cells), 2);

    share_columns(correlation, threads, blocking);
}

Blocking choose_blocking(const Device *device, const Correlation *correlation) {
    Blocking blocking = choose_method(device, correlation);
    int64_t planes = blocking.method->planes;
    int64_t weights = planes * blocking.depth * blocking.columns;
    int64_t effort = weights + blocking.cells * (weights / 8 + planes * (blocking.depth + blocking.columns));
    int64_t cells_each = blocking.cells / pool_threads(device->pool);
    blocking.by_columns =
        blocking.columns > 2 * LANES && cells_each * (correlation->predicting ? 4 : 2) < blocking.columns;
    if (blocking.by_columns)
        block_by_columns(device, correlation, effort, &blocking);
    else
        block_by_cells(device, correlation, effort, &blocking);
    if (correlation->predicting && planes > 1) /* so that the packed weights are read in order */
        blocking.depth_block = (int)round_up(blocking.depth, LANES);
    if (correlation->predicting)
        blocking.fetches_weights = weights > L2_FLOATS;
    else if (!blocking.by_columns)
        blocking.fetches_weights = weights * correlation_products(correlation) > 2 * L2_FLOATS;
    blocking.fetches_inputs = !correlation->predicting && planes > 1 &&
                              (blocking.by_columns || blocking.depth <= blocking.depth_block) &&
                              planes * blocking.depth * blocking.cell_block > 2 * L2_FLOATS;
    return blocking;
}
