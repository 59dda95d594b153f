/* Runs a correlation block by block on the pool. correlation.h describes the two schedules. */
#include "cpu/kernels/correlation.h"

/* Packed weights or gradients for some depths and columns: for each plane, one panel after another. */
typedef struct {
    float *data;
    Range depth, columns;
    ptrdiff_t plane;
} Packed;

typedef struct {
    const Correlation *correlation;
    Blocking blocking;
    Packed weights;   /* all of them; without data, each task packs what it needs */
    Packed gradients; /* by cells: the first part's sums, which the other parts' follow */
    Planes inputs, outputs;
    Packed block;          /* by columns: one block of weights or gradients */
    ptrdiff_t thread_step; /* from one thread's buffers to the next thread's */
    Range cells;           /* by columns: those whose inputs have been read */
    int readers;
} Work;

static Range block_at(int64_t first, int64_t block, int64_t end) {
    return (Range){first, MIN(block, end - first)};
}

static int64_t range_end(Range range) {
    return range.first + range.count;
}

static Panel panel_of(const Blocking *blocking, const Packed *packed, Range depth, int64_t column) {
    Range columns = block_at(column, blocking->panel, blocking->columns);
    ptrdiff_t width = round_up(columns.count, LANES);
    float *data = packed->data + (column - packed->columns.first) * packed->depth.count +
                  (depth.first - packed->depth.first) * width;
    return (Panel){depth, columns, {data, width, packed->plane}};
}

static Packed own_block(const Work *work, int thread, Range depth, Range columns) {
    return (Packed){work->block.data + thread * work->thread_step, depth, columns, work->block.plane};
}

static Planes own_planes(const Work *work, Planes planes, int thread) {
    planes.data += thread * work->thread_step;
    return planes;
}

/* ---- One block ---- */

static bool is_whole(const Axis *axis) {
    return axis->step == 1 && axis->slide.outputs == axis->size;
}

/* The direct method's products can go straight to the Sink's tensor, which is then finished in place. */
static bool outputs_go_in_place(const Work *work) {
    const Correlation *correlation = work->correlation;
    return work->blocking.method == &direct_method && is_whole(&correlation->y) &&
           is_whole(&correlation->x) && work->blocking.columns % LANES == 0 &&
           correlation->sink->addend != correlation->sink->data && !sink_goes_past_cache(correlation->sink) && KNOB(K_INP, 1) &&
           work->blocking.depth <= work->blocking.depth_block;
}

static bool is_pointwise(const Slide *slide) {
    return slide->taps == 1 && slide->stride == 1 && slide->padding == 0 && slide->inputs == slide->outputs;
}

/* A plain tensor under a single tap is the matrix of inputs already. */
static bool inputs_are_in_place(const Correlation *correlation) {
    return is_pointwise(&correlation->y.slide) && is_pointwise(&correlation->x.slide) &&
           source_is_plain(correlation->source) && !correlation->partner;
}

static Planes tensor_planes(const float *data, int channels, int64_t row, int64_t channel) {
    return (Planes){(float *)data + row * channels + channel, channels, 0};
}

static Planes inputs_in_place(const Correlation *correlation, Range cells) {
    const Source *source = correlation->source;
    return tensor_planes(source->data, source->channels, cells.first, correlation->inputs.first);
}

static void compute_outputs(const Work *work, Range cells, Planes inputs, Range columns, int slot, int thread, Lookahead *ahead) {
    const Correlation *correlation = work->correlation;
    const Blocking *blocking = &work->blocking;
    const Sink *sink = correlation->sink;
    Planes outputs = outputs_go_in_place(work) ? tensor_planes(sink->data, sink->channels, cells.first,
                                                               correlation->outputs.first + columns.first)
                                               : own_planes(work, work->outputs, thread);
    /* Even with no depth at all, one empty product is needed to give zeros. */
    for (int first = 0; first == 0 || first < blocking->depth; first += blocking->depth_block) {
        Range depth = block_at(first, blocking->depth_block, blocking->depth);
        Packed weights = work->weights.data ? work->weights : own_block(work, thread, depth, columns);
        for (int64_t column = columns.first; column < range_end(columns); column += blocking->panel) {
            Panel panel = panel_of(blocking, &weights, depth, column);
            if (!work->weights.data)
                blocking->method->pack_weights(correlation, &panel);
            for (int plane = 0; plane < blocking->method->planes; plane++)
                multiply(&(Product){
                    .rows = (int)cells.count,
                    .vectors = (int)(panel.planes.row / LANES),
                    .depth = (int)depth.count,
                    .a = inputs.data + plane * inputs.plane + first,
                    .a_row = inputs.row,
                    .a_depth = 1,
                    .b = panel.planes.data + plane * panel.planes.plane,
                    .b_depth = panel.planes.row,
                    .c = outputs.data + plane * outputs.plane + (column - columns.first),
                    .c_row = outputs.row,
                    .accumulate = first > 0,
.ahead = ahead,
                });
        }
    }
    blocking->method->write_outputs(correlation, cells, columns, outputs, slot);
}

static void multiply_gradients(const Blocking *blocking, int64_t cells, Planes inputs, Planes partners,
                               const Panel *panel, bool accumulate, Lookahead *ahead) {
    for (int plane = 0; plane < blocking->method->planes && panel->depth.count > 0; plane++)
        multiply(&(Product){
            .rows = (int)panel->depth.count,
            .vectors = (int)(panel->planes.row / LANES),
            .depth = (int)cells,
            .a = inputs.data + plane * inputs.plane + panel->depth.first,
            .a_row = 1,
            .a_depth = inputs.row,
            .b = partners.data + plane * partners.plane,
            .b_depth = partners.row,
            .c = panel->planes.data + plane * panel->planes.plane,
            .c_row = panel->planes.row,
            .accumulate = accumulate,
.ahead = ahead,
        });
}

static Planes from_column(Planes planes, int64_t column) {
    planes.data += column;
    return planes;
}

/* ---- By cells ---- */

enum { PIECE_DEPTH = 64 }; /* weights are packed and unpacked in pieces of one panel by this */

static int piece_count(const Blocking *blocking) {
    return (int)(divide_up(blocking->columns, blocking->panel) * divide_up(blocking->depth, PIECE_DEPTH));
}

static Panel piece_of(const Blocking *blocking, const Packed *packed, int piece) {
    int64_t panels = divide_up(blocking->columns, blocking->panel);
    Range depth = block_at(piece / panels * PIECE_DEPTH, PIECE_DEPTH, blocking->depth);
    return panel_of(blocking, packed, depth, piece % panels * blocking->panel);
}

static void pack_task(void *context, int piece, int thread) {
    (void)thread;
    const Work *work = context;
    Panel panel = piece_of(&work->blocking, &work->weights, piece);
    work->blocking.method->pack_weights(work->correlation, &panel);
}

static ptrdiff_t part_step(const Work *work) {
    return work->gradients.plane * work->blocking.method->planes;
}

/* The rows of a tensor that go with some cells, `lead` lines further on. */
static Range rows_of(const Work *work, Range cells, int height, int width, int lead) {
    double per_cell = (double)work->correlation->batch * height * width / (double)work->blocking.cells;
    return (Range){(int64_t)((double)cells.first * per_cell) + (int64_t)lead * width, (int64_t)ceil((double)cells.count * per_cell)};
}

/* While a block is multiplied, its Sink and the next block's Sources are fetched, where they are dense. */
static Lookahead look_ahead(const Work *work, Range cells) {
    const Correlation *correlation = work->correlation;
    const Blocking *blocking = &work->blocking;
    const Axis *y = &correlation->y;
    const Axis *x = &correlation->x;
    Range next = {range_end(cells), cells.count};
    int tile = blocking->method->tile;
    Lookahead ahead = {.count = 0};
    if (!KNOB(K_LA, 1)) return ahead;
    bool whole = y->step == 1 && x->step == 1 && correlation->inputs.count == correlation->source->channels;
    if (whole && correlation->sink)
        lookahead_add_sink(&ahead, correlation->sink, rows_of(work, outputs_go_in_place(work) ? next : cells, y->size, x->size, tile - 1));
    if (whole && y->slide.stride <= y->slide.taps)
        lookahead_add_source(&ahead, correlation->source, rows_of(work, next, y->slide.inputs, x->slide.inputs, tile - 1 + MAX(y->slide.taps - 1 - y->slide.padding, 0)));
    if (whole && correlation->partner)
        lookahead_add_source(&ahead, correlation->partner, rows_of(work, next, y->size, x->size, tile - 1));
    int64_t products = (correlation->sink != NULL) + (correlation->partner != NULL);
    lookahead_pace(&ahead, products * blocking->method->planes * cells.count * blocking->depth *
                               divide_up(blocking->columns, blocking->panel) / tile_rows(blocking->panel / LANES));
    return ahead;
}

static void cells_task(void *context, int part, int thread) {
    const Work *work = context;
    const Correlation *correlation = work->correlation;
    const Blocking *blocking = &work->blocking;
    Range share = range_part(blocking->cells, 1, blocking->parts, part);
    for (int64_t first = share.first; first < range_end(share); first += blocking->cell_block) {
        Range cells = block_at(first, blocking->cell_block, range_end(share));
        Planes inputs = own_planes(work, work->inputs, thread);
        if (inputs_are_in_place(correlation))
            inputs = inputs_in_place(correlation, cells);
        else
            blocking->method->read_inputs(correlation, cells, inputs);
        Lookahead ahead = look_ahead(work, cells);
        for (int start = 0; start < blocking->columns; start += blocking->column_block) {
            Range columns = block_at(start, blocking->column_block, blocking->columns);
            if (correlation->partner) {
                Planes partners = own_planes(work, work->outputs, thread);
                blocking->method->read_partners(correlation, cells, columns, partners);
                for (int64_t column = start; column < range_end(columns); column += blocking->panel) {
                    Panel panel = panel_of(blocking, &work->gradients, work->gradients.depth, column);
                    panel.planes.data += part * part_step(work);
                    multiply_gradients(blocking, cells.count, inputs, from_column(partners, column - start),
                                       &panel, first > share.first, &ahead);
                }
            }
            if (correlation->sink)
                compute_outputs(work, cells, inputs, columns, part, thread, &ahead);
        }
    }
}

static void unpack_task(void *context, int piece, int thread) {
    (void)thread;
    const Work *work = context;
    Panel panel = piece_of(&work->blocking, &work->gradients, piece);
    for (int plane = 0; plane < work->blocking.method->planes; plane++) {
        float *sums = panel.planes.data + plane * panel.planes.plane;
        for (int part = 1; part < work->blocking.parts; part++)
            for (int64_t at = 0; at < panel.depth.count * panel.planes.row; at += LANES)
                lane_store(sums + at, lane_load(sums + at) + lane_load(sums + part * part_step(work) + at));
    }
    work->blocking.method->unpack_gradients(work->correlation, &panel, work->correlation->weights.accumulate);
}

static void run_by_cells(Pool *pool, Work *work) {
    const Correlation *correlation = work->correlation;
    if (correlation->sink && !correlation->predicting)
        pool_run(pool, piece_count(&work->blocking), pack_task, work);
    pool_run(pool, work->blocking.parts, cells_task, work);
    if (correlation->partner)
        pool_run(pool, piece_count(&work->blocking), unpack_task, work);
}

/* ---- By columns ---- */

static Planes inputs_from(const Work *work, int64_t cell) {
    if (inputs_are_in_place(work->correlation))
        return inputs_in_place(work->correlation, (Range){work->cells.first + cell, 0});
    return (Planes){work->inputs.data + cell * work->inputs.row, work->inputs.row, work->inputs.plane};
}

static void read_task(void *context, int reader, int thread) {
    (void)thread;
    const Work *work = context;
    Range share = range_part(work->cells.count, 1, work->readers, reader);
    work->blocking.method->read_inputs(work->correlation,
                                       (Range){work->cells.first + share.first, share.count},
                                       inputs_from(work, share.first));
}

static void compute_gradients(const Work *work, Range depths, Range columns, int thread) {
    const Correlation *correlation = work->correlation;
    const Blocking *blocking = &work->blocking;
    Planes partners = own_planes(work, work->outputs, thread);
    blocking->method->read_partners(correlation, work->cells, columns, partners);
    for (int64_t first = depths.first; first < range_end(depths); first += blocking->depth_block) {
        Range depth = block_at(first, blocking->depth_block, range_end(depths));
        Packed gradients = own_block(work, thread, depth, columns);
        for (int64_t column = columns.first; column < range_end(columns); column += blocking->panel) {
            Panel panel = panel_of(blocking, &gradients, depth, column);
            multiply_gradients(blocking, work->cells.count, work->inputs,
                               from_column(partners, column - columns.first), &panel, false, &(Lookahead){0});
            blocking->method->unpack_gradients(correlation, &panel,
                                               correlation->weights.accumulate || work->cells.first > 0);
        }
    }
}

static void columns_task(void *context, int task, int thread) {
    const Work *work = context;
    const Blocking *blocking = &work->blocking;
    int part = task % blocking->parts;
    Range columns = block_at((int64_t)(task / blocking->parts) * blocking->column_block,
                             blocking->column_block, blocking->columns);
    Range depths = range_part(blocking->depth, LANES, blocking->parts, part);
    if (work->correlation->partner && depths.count > 0)
        compute_gradients(work, depths, columns, thread);
    Range share = range_part(work->cells.count, 1, blocking->parts, part);
    if (work->correlation->sink && share.count > 0)
        compute_outputs(work, (Range){work->cells.first + share.first, share.count},
                        inputs_from(work, share.first), columns, part, thread, &(Lookahead){0});
}

static void run_by_columns(Device *device, Work *work) {
    const Blocking *blocking = &work->blocking;
    int tasks = (int)divide_up(blocking->columns, blocking->column_block) * blocking->parts;
    for (int64_t first = 0; first < blocking->cells; first += blocking->cell_block) {
        work->cells = block_at(first, blocking->cell_block, blocking->cells);
        work->readers = task_count(device, work->cells.count * blocking->method->planes * blocking->depth,
                                   work->cells.count);
        if (!inputs_are_in_place(work->correlation))
            pool_run(device->pool, work->readers, read_task, work);
        pool_run(device->pool, tasks, columns_task, work);
    }
}

/* ---- Memory ---- */

/* Hands out a workspace piece by piece. Without one, it only counts. */
typedef struct {
    float *base;
    int64_t used;
} Carver;

static float *carve(Carver *carver, int64_t floats) {
    carver->used += floats;
    return carver->base ? carver->base + carver->used - floats : NULL;
}

static Planes carve_planes(Carver *carver, const Blocking *blocking, int64_t width) {
    ptrdiff_t row = padded_step(width);
    ptrdiff_t plane = padded_step(row * blocking->cell_block);
    return (Planes){carve(carver, plane * blocking->method->planes), row, plane};
}

static Packed carve_packed(Carver *carver, const Blocking *blocking, int64_t depth, int64_t columns,
                           int copies) {
    ptrdiff_t plane = padded_step(depth * round_up(columns, LANES));
    return (Packed){
        carve(carver, plane * blocking->method->planes * copies), {0, depth}, {0, columns}, plane};
}

static Work lay_out(const Device *device, const Correlation *correlation, Carver *prepared,
                    Carver *workspace) {
    Work work = {.correlation = correlation, .blocking = choose_blocking(device, correlation)};
    const Blocking *blocking = &work.blocking;
    /* The direct method may write a vector past a row's end. */
    int64_t input_width = blocking->depth + (blocking->method == &direct_method ? LANES - 1 : 0);
    if (correlation->predicting || (correlation->sink && !blocking->by_columns))
        work.weights = carve_packed(correlation->predicting ? prepared : workspace, blocking, blocking->depth,
                                    blocking->columns, 1);
    if (blocking->by_columns)
        work.inputs = carve_planes(workspace, blocking, input_width);
    else if (correlation->partner)
        work.gradients =
            carve_packed(workspace, blocking, blocking->depth, blocking->columns, blocking->parts);

    int64_t shared = workspace->used;
    work.outputs = carve_planes(workspace, blocking, blocking->column_block);
    if (!blocking->by_columns)
        work.inputs = carve_planes(workspace, blocking, input_width);
    else if (!correlation->predicting)
        work.block = carve_packed(workspace, blocking, blocking->depth_block, blocking->column_block, 1);
    work.thread_step = workspace->used - shared;
    carve(workspace, work.thread_step * (pool_threads(device->pool) - 1));
    return work;
}

ConvolutionBytes correlation_bytes(const Device *device, const Correlation *correlation) {
    Carver prepared = {0};
    Carver workspace = {0};
    lay_out(device, correlation, &prepared, &workspace);
    return (ConvolutionBytes){(size_t)workspace.used * sizeof(float), (size_t)prepared.used * sizeof(float)};
}

int64_t correlation_prepare(Device *device, const Correlation *correlation, float *prepared) {
    Carver carver = {prepared, 0};
    Work work = lay_out(device, correlation, &carver, &(Carver){0});
    pool_run(device->pool, piece_count(&work.blocking), pack_task, &work);
    return carver.used;
}

int64_t correlate(Device *device, const Correlation *correlation, float *prepared, float *workspace) {
    Carver carver = {prepared, 0};
    Work work = lay_out(device, correlation, &carver, &(Carver){workspace, 0});
    if (work.blocking.by_columns)
        run_by_columns(device, &work);
    else
        run_by_cells(device->pool, &work);
    return carver.used;
}
