/* Runs a correlation's blocks on the pool, by one of the two schedules in correlation.h. */
#include "cpu/kernels/block.h"

typedef struct {
    Blocking blocking;
    Desk desk;             /* the first thread's */
    Inputs inputs;         /* the first thread's, unless they are shared */
    ptrdiff_t thread_step; /* from one thread's buffers to the next thread's */
    Packed gradients;      /* by cells: the first part's sums, which the other parts' follow */
    Range cells;           /* by columns: those whose inputs are loaded */
    int tasks;
} Work;

static Desk desk_of(const Work *work, int thread) {
    Desk desk = work->desk;
    desk.blocking = &work->blocking;
    desk.panel += thread * work->thread_step;
    desk.outputs.data += thread * work->thread_step;
    desk.wide += thread * work->thread_step;
    return desk;
}

static Inputs inputs_of(const Work *work, int thread) {
    Inputs inputs = work->inputs;
    ptrdiff_t distance = work->blocking.shares_inputs ? 0 : thread * work->thread_step;
    inputs.for_outputs.data += distance;
    inputs.for_gradients.data += distance;
    return inputs;
}

/* ---- All the weights, piece by piece ---- */

static void pack_task(void *context, int task, int thread) {
    const Work *work = context;
    Desk desk = desk_of(work, thread);
    Range pieces = range_part(piece_count(&work->blocking, &desk.weights), 1, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++)
        load_weights(&desk, piece_of(&work->blocking, &desk.weights, piece));
}

static void unpack_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Blocking *blocking = &work->blocking;
    const Correlation *correlation = work->desk.correlation;
    int64_t part_step = packed_floats(blocking, &work->gradients);
    Range pieces = range_part(piece_count(blocking, &work->gradients), 1, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++) {
        Panel panel = piece_of(blocking, &work->gradients, piece);
        Planes sums = panel.planes;
        for (int part = 1; part < blocking->parts; part++)
            matrix_copy(&(MatrixCopy){blocking->method->planes, panel.depth.count * sums.row,
                                      sums.data + part * part_step, sums.plane, sums.data, sums.plane,
                                      .add = true});
        blocking->method->unpack_gradients(correlation, &panel, correlation->weights.accumulate);
    }
}

static void run_pieces(Device *device, Work *work, const Packed *packed, Task *task) {
    const Blocking *blocking = &work->blocking;
    work->tasks = task_count(device, (int64_t)blocking->method->planes * blocking->depth * blocking->columns,
                             piece_count(blocking, packed));
    pool_run(device->pool, work->tasks, task, work);
}

/* ---- By cells ---- */

/* The rows of a tensor that go with some cells, `lead` lines further on. */
static Range rows_of(const Desk *desk, Range cells, int height, int width, int lead) {
    double per_cell = (double)desk->correlation->batch * height * width / (double)desk->blocking->cells;
    return (Range){(int64_t)((double)cells.first * per_cell) + (int64_t)lead * width,
                   (int64_t)ceil((double)cells.count * per_cell)};
}

/* While a block is multiplied, its Sink and the next block's Sources are fetched, where all of them is used.
 */
static void look_ahead(Desk *desk, Range cells, Range next) {
    const Correlation *correlation = desk->correlation;
    const Blocking *blocking = desk->blocking;
    const Axis *y = &correlation->y;
    const Axis *x = &correlation->x;
    Lookahead *ahead = &desk->ahead;
    ahead->count = ahead->current = 0;
    if (y->step > 1 || x->step > 1 || correlation->inputs.count < correlation->source->channels)
        return;

    int lead = blocking->method->tile - 1;
    if (correlation->sink)
        lookahead_add_sink(
            ahead, correlation->sink,
            rows_of(desk, outputs_go_in_place(correlation, blocking) ? next : cells, y->size, x->size, lead));
    if (y->slide.stride <= y->slide.taps)
        lookahead_add_source(ahead, correlation->source,
                             rows_of(desk, next, y->slide.inputs, x->slide.inputs,
                                     lead + MAX(y->slide.taps - 1 - y->slide.padding, 0)));
    if (correlation->partner)
        lookahead_add_source(ahead, correlation->partner, rows_of(desk, next, y->size, x->size, lead));
    int64_t products = correlation_products(correlation) * blocking->method->planes *
                       divide_up(blocking->columns, blocking->panel);
    lookahead_pace(ahead, products * cells.count * blocking->depth / blocking->per_word /
                              tile_rows(blocking->panel / LANES));
}

static void cells_task(void *context, int part, int thread) {
    const Work *work = context;
    const Blocking *blocking = &work->blocking;
    Desk desk = desk_of(work, thread);
    Range share = range_part(blocking->cells, 1, blocking->parts, part);
    for (int64_t first = share.first; first < range_end(share); first += blocking->cell_block) {
        Range cells = range_block(first, blocking->cell_block, range_end(share));
        Inputs inputs = inputs_from(&desk, inputs_of(work, thread), first, first);
        load_inputs(&desk, cells, inputs);
        look_ahead(&desk, cells, range_block(range_end(cells), blocking->cell_block, range_end(share)));
        for (int start = 0; start < blocking->columns; start += blocking->column_block) {
            Range columns = range_block(start, blocking->column_block, blocking->columns);
            if (desk.correlation->partner) {
                load_partners(&desk, cells, columns);
                for (int64_t column = start; column < range_end(columns); column += blocking->panel) {
                    Panel sums = panel_of(blocking, &work->gradients, work->gradients.depth, column);
                    sums.planes.data += part * packed_floats(blocking, &work->gradients);
                    compute_gradients(&desk, cells.count, inputs, start, &sums, first > share.first);
                }
            }
            if (desk.correlation->sink)
                compute_outputs(&desk, cells, inputs, columns, part);
        }
    }
}

static void run_by_cells(Device *device, Work *work) {
    const Correlation *correlation = work->desk.correlation;
    if (correlation->sink && !correlation->predicting)
        run_pieces(device, work, &work->desk.weights, pack_task);
    pool_run(device->pool, work->blocking.parts, cells_task, work);
    if (correlation->partner)
        run_pieces(device, work, &work->gradients, unpack_task);
}

/* ---- By columns ---- */

static Range share_of_cells(const Work *work, int parts, int part) {
    Range share = range_part(work->cells.count, work->blocking.per_word, parts, part);
    return (Range){work->cells.first + share.first, share.count};
}

static void load_task(void *context, int task, int thread) {
    const Work *work = context;
    Desk desk = desk_of(work, thread);
    Range cells = share_of_cells(work, work->tasks, task);
    load_inputs(&desk, cells, inputs_from(&desk, work->inputs, work->cells.first, cells.first));
}

static void finish_gradients(const Work *work, Desk *desk, Inputs inputs, Range depths, Range columns) {
    const Blocking *blocking = &work->blocking;
    const Correlation *correlation = desk->correlation;
    bool add = correlation->weights.accumulate || work->cells.first > 0;
    load_partners(desk, work->cells, columns);
    for (int64_t column = columns.first; column < range_end(columns); column += blocking->panel)
        for (int64_t first = depths.first; first < range_end(depths); first += blocking->depth_block) {
            Packed own = {desk->panel,
                          range_block(first, blocking->depth_block, range_end(depths)),
                          {column, blocking->panel},
                          1};
            Panel sums = panel_of(blocking, &own, own.depth, column);
            compute_gradients(desk, work->cells.count, inputs, columns.first, &sums, false);
            blocking->method->unpack_gradients(correlation, &sums, add);
        }
}

/* The parts of a block of columns share its outputs by cells, and its gradients by depth. */
static void columns_task(void *context, int task, int thread) {
    const Work *work = context;
    const Blocking *blocking = &work->blocking;
    Desk desk = desk_of(work, thread);
    Inputs inputs = inputs_of(work, thread);
    if (!blocking->shares_inputs)
        load_inputs(&desk, work->cells, inputs);
    int part = task % blocking->parts;
    Range depths = range_part(blocking->depth, LANES, blocking->parts, part);
    Range cells = share_of_cells(work, blocking->parts, part);
    Range share =
        range_part(blocking->columns, blocking->panel, blocking->column_parts, task / blocking->parts);
    for (int64_t first = share.first; first < range_end(share); first += blocking->column_block) {
        Range columns = range_block(first, blocking->column_block, range_end(share));
        if (desk.correlation->partner && depths.count > 0)
            finish_gradients(work, &desk, inputs, depths, columns);
        if (desk.correlation->sink && cells.count > 0)
            compute_outputs(&desk, cells, inputs_from(&desk, inputs, work->cells.first, cells.first), columns,
                            part);
    }
}

static void run_by_columns(Device *device, Work *work) {
    const Blocking *blocking = &work->blocking;
    for (int64_t first = 0; first < blocking->cells; first += blocking->cell_block) {
        work->cells = range_block(first, blocking->cell_block, blocking->cells);
        work->tasks = task_count(device, work->cells.count * blocking->method->planes * blocking->depth,
                                 work->cells.count);
        if (blocking->shares_inputs && !inputs_are_in_place(work->desk.correlation, blocking))
            pool_run(device->pool, work->tasks, load_task, work);
        pool_run(device->pool, blocking->column_parts * blocking->parts, columns_task, work);
    }
}

/* ---- Memory ---- */

/* Hands out a workspace piece by piece. Without one, it only counts. */
typedef struct {
    float *base;
    int64_t used;
} Carver;

static Carver carver_of(float *base) {
    return (Carver){base, 0};
}

static float *carve(Carver *carver, int64_t floats) {
    carver->used += floats;
    return carver->base ? carver->base + carver->used - floats : nullptr;
}

static Planes carve_planes(Carver *carver, const Blocking *blocking, int64_t rows, int64_t width) {
    ptrdiff_t row = padded_step(width);
    ptrdiff_t plane = padded_step(row * rows);
    return (Planes){carve(carver, plane * blocking->method->planes), row, plane};
}

static Inputs carve_inputs(Carver *carver, const Correlation *correlation, const Blocking *blocking) {
    if (blocking->per_word == 2)
        return (Inputs){carve_planes(carver, blocking, correlation->sink ? blocking->cell_block : 0,
                                     divide_up(blocking->depth, 2)),
                        carve_planes(carver, blocking, correlation->partner ? blocking->cell_block / 2 : 0,
                                     blocking->depth)};
    /* The direct method may write a vector past a row's end. */
    int64_t width = blocking->depth + (blocking->method == &direct_method ? LANES - 1 : 0);
    Planes both = carve_planes(carver, blocking, blocking->cell_block, width);
    return (Inputs){both, both};
}

static Packed carve_packed(Carver *carver, const Blocking *blocking, Packed packed, int copies) {
    packed.data = carve(carver, packed_floats(blocking, &packed) * copies);
    return packed;
}

static void carve_first_thread(Carver *workspace, const Correlation *correlation, Work *work) {
    const Blocking *blocking = &work->blocking;
    if (!blocking->shares_inputs)
        work->inputs = carve_inputs(workspace, correlation, blocking);
    work->desk.outputs = carve_planes(workspace, blocking, blocking->cell_block, blocking->column_block);
    work->desk.wide = carve(workspace, wide_floats(blocking));
    Packed own = {nullptr, {0, blocking->depth_block}, {0, blocking->panel}, 1};
    work->desk.panel =
        carve_packed(workspace, blocking, own, blocking->by_columns && !correlation->predicting).data;
}

static Work lay_out(const Device *device, const Correlation *correlation, Carver *prepared,
                    Carver *workspace) {
    Work work = {.blocking = choose_blocking(device, correlation), .desk.correlation = correlation};
    const Blocking *blocking = &work.blocking;
    carve_first_thread(workspace, correlation, &work);
    work.thread_step = thread_step(workspace->used);
    workspace->used = work.thread_step * pool_threads(device->pool);

    Range depth = {0, blocking->depth};
    Range columns = {0, blocking->columns};
    if (correlation->predicting || (correlation->sink && !blocking->by_columns))
        work.desk.weights = carve_packed(correlation->predicting ? prepared : workspace, blocking,
                                         (Packed){nullptr, depth, columns, blocking->per_word}, 1);
    if (blocking->shares_inputs)
        work.inputs = carve_inputs(workspace, correlation, blocking);
    if (correlation->partner && !blocking->by_columns)
        work.gradients =
            carve_packed(workspace, blocking, (Packed){nullptr, depth, columns, 1}, blocking->parts);
    return work;
}

ConvolutionBytes correlation_bytes(const Device *device, const Correlation *correlation) {
    Carver prepared = {};
    Carver workspace = {};
    lay_out(device, correlation, &prepared, &workspace);
    return (ConvolutionBytes){(size_t)workspace.used * sizeof(float), (size_t)prepared.used * sizeof(float)};
}

int64_t correlation_prepare(Device *device, const Correlation *correlation, float *prepared,
                            float *workspace) {
    Carver carver = carver_of(prepared);
    Carver scratch = carver_of(workspace);
    Work work = lay_out(device, correlation, &carver, &scratch);
    run_pieces(device, &work, &work.desk.weights, pack_task);
    return carver.used;
}

int64_t correlate(Device *device, const Correlation *correlation, float *prepared, float *workspace) {
    Carver carver = carver_of(prepared);
    Carver scratch = carver_of(workspace);
    Work work = lay_out(device, correlation, &carver, &scratch);
    if (work.blocking.by_columns)
        run_by_columns(device, &work);
    else
        run_by_cells(device, &work);
    return carver.used;
}
