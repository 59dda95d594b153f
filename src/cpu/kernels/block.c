#include "cpu/kernels/block.h"

static bool is_whole(const Axis *axis) {
    return axis->step == 1 && axis->slide.outputs == axis->size;
}

/* The direct method's products can go straight to the Sink's tensor, which is then finished in place. */
bool outputs_go_in_place(const Correlation *correlation, const Blocking *blocking) {
    const Sink *sink = correlation->sink;
    return blocking->method == &direct_method && is_whole(&correlation->y) && is_whole(&correlation->x) &&
           blocking->columns % LANES == 0 && blocking->depth <= blocking->depth_block &&
           sink->addend != sink->data && !sink_goes_past_cache(sink);
}

/* A plain tensor under a single tap is the matrix of inputs already. The gradients' product walks down its
 * columns, which needs padded rows. */
bool inputs_are_in_place(const Correlation *correlation, const Blocking *blocking) {
    return slide_keeps_positions(&correlation->y.slide) && slide_keeps_positions(&correlation->x.slide) &&
           source_is_plain(correlation->source) && !correlation->partner && blocking->per_word == 1;
}

static Planes tensor_planes(const float *data, int channels, int64_t row, int64_t channel) {
    return (Planes){(float *)data + row * channels + channel, channels, 0};
}

static Planes from_row(Planes planes, int64_t row) {
    return (Planes){planes.data + row * planes.row, planes.row, planes.plane};
}

static Planes from_column(Planes planes, int64_t column) {
    return (Planes){planes.data + column, planes.row, planes.plane};
}

Inputs inputs_from(const Desk *desk, Inputs inputs, int64_t first, int64_t cell) {
    const Source *source = desk->correlation->source;
    if (inputs_are_in_place(desk->correlation, desk->blocking))
        return (Inputs){.for_outputs = tensor_planes(source->data, source->channels, cell,
                                                     desk->correlation->inputs.first)};
    return (Inputs){from_row(inputs.for_outputs, cell - first),
                    from_row(inputs.for_gradients, (cell - first) / desk->blocking->per_word)};
}

/* ---- Loading. In bf16, a few rows at a time are made in f32, and rounded while they are in cache ---- */

static int64_t wide_rows(const Blocking *blocking) {
    int64_t floats = (int64_t)blocking->method->planes * MAX(blocking->depth, blocking->column_block);
    return MIN(CLAMP(round_up((8 << 10) / floats, 2), 8, 64), blocking->cell_block);
}

static Planes wide_planes(const Desk *desk, int64_t rows, int64_t width) {
    ptrdiff_t row = padded_step(width + LANES - 1);
    return (Planes){desk->wide, row, padded_step(rows * row)};
}

int64_t wide_floats(const Blocking *blocking) {
    Desk desk = {.blocking = blocking};
    Planes cells = wide_planes(&desk, wide_rows(blocking), MAX(blocking->depth, blocking->column_block));
    Planes weights = wide_planes(&desk, PIECE_DEPTH, blocking->panel);
    return blocking->per_word == 1 ? 0 : blocking->method->planes * MAX(cells.plane, weights.plane);
}

/* Rounds to bf16, and puts neighbours in a row into one word. */
static void pair_across(Planes from, Planes to, int planes, int64_t rows, int64_t width) {
    for (int plane = 0; plane < planes; plane++)
        for (int64_t row = 0; row < rows; row++) {
            const float *values = from.data + plane * from.plane + row * from.row;
            float *words = to.data + plane * to.plane + row * to.row;
            for (int64_t at = 0; at < width; at += 2 * LANES)
                lane_store(words + at / 2, lane_pair_neighbours(lane_load_first(values + at, width - at),
                                                                lane_load_first(values + at + LANES,
                                                                                MAX(width - at - LANES, 0))));
        }
}

/* Rounds to bf16, and puts neighbours in a column into one word. */
static void pair_down(Planes from, Planes to, int planes, int64_t rows, int64_t width) {
    for (int plane = 0; plane < planes; plane++)
        for (int64_t row = 0; row < rows; row += 2) {
            const float *values = from.data + plane * from.plane + row * from.row;
            float *words = to.data + plane * to.plane + row / 2 * to.row;
            for (int64_t at = 0; at < width; at += LANES)
                lane_store(words + at,
                           lane_pair(lane_load(values + at),
                                     row + 1 < rows ? lane_load(values + from.row + at) : lane_of(0)));
        }
}

void load_inputs(const Desk *desk, Range cells, Inputs to) {
    const Correlation *correlation = desk->correlation;
    const Blocking *blocking = desk->blocking;
    if (blocking->per_word == 1) {
        if (!inputs_are_in_place(correlation, blocking))
            blocking->method->read_inputs(correlation, cells, to.for_outputs);
        return;
    }
    int64_t rows = wide_rows(blocking);
    Planes wide = wide_planes(desk, rows, blocking->depth);
    for (int64_t done = 0; done < cells.count; done += rows) {
        Range some = range_block(cells.first + done, rows, range_end(cells));
        blocking->method->read_inputs(correlation, some, wide);
        if (correlation->sink)
            pair_across(wide, from_row(to.for_outputs, done), blocking->method->planes, some.count,
                        blocking->depth);
        if (correlation->partner)
            pair_down(wide, from_row(to.for_gradients, done / 2), blocking->method->planes, some.count,
                      blocking->depth);
    }
}

void load_partners(const Desk *desk, Range cells, Range columns) {
    const Blocking *blocking = desk->blocking;
    if (blocking->per_word == 1) {
        blocking->method->read_partners(desk->correlation, cells, columns, desk->outputs);
        return;
    }
    int64_t rows = wide_rows(blocking);
    Planes wide = wide_planes(desk, rows, columns.count);
    for (int64_t done = 0; done < cells.count; done += rows) {
        Range some = range_block(cells.first + done, rows, range_end(cells));
        blocking->method->read_partners(desk->correlation, some, columns, wide);
        pair_down(wide, from_row(desk->outputs, done / 2), blocking->method->planes, some.count,
                  columns.count);
    }
}

void load_weights(const Desk *desk, Panel piece) {
    const Method *method = desk->blocking->method;
    if (desk->blocking->per_word == 1) {
        method->pack_weights(desk->correlation, &piece);
        return;
    }
    Panel wide = {piece.depth, piece.columns, wide_planes(desk, piece.depth.count, piece.columns.count)};
    method->pack_weights(desk->correlation, &wide);
    pair_down(wide.planes, piece.planes, method->planes, piece.depth.count, piece.columns.count);
}

/* ---- Multiplying ---- */

/* Asks for the next plane's share of some inputs: `rows` rows of `width` floats from `first` on. */
static void fetch_next_inputs(Lookahead *ahead, const float *first, Planes inputs, int64_t rows,
                              int64_t width) {
    enum { TURN_FLOATS = FASTEST_PACE / sizeof(float) };
    if (width + 2 * LINE_FLOATS > inputs.row) {
        lookahead_add(ahead, first, (Range){inputs.plane, rows * inputs.row}, sizeof(float));
        return;
    }
    for (int64_t skip = 0; skip < width; skip += TURN_FLOATS)
        lookahead_add(ahead, first, (Range){inputs.plane + skip, rows * inputs.row}, sizeof(float));
    ahead->pace = inputs.row * (int64_t)sizeof(float); /* a piece of one row each turn */
}

/* Fetches the operands of the next product meanwhile, and then goes on with the tensors. */
static void multiply_fetching(Desk *desk, Product product, Planes inputs, bool fetches_weights) {
    Lookahead operands;
    operands.count = operands.current = 0;
    operands.pace = 0;
    operands.then = &desk->ahead;
    bool transposed = product.a_row == 1;
    if (desk->blocking->fetches_inputs)
        fetch_next_inputs(&operands, product.a, inputs, transposed ? product.depth : product.rows,
                          transposed ? product.rows : product.depth);
    int64_t floats = product.depth * product.b_depth;
    if (fetches_weights)
        lookahead_add(&operands, product.b, (Range){floats, floats}, sizeof(float));
    if (operands.count > 0 && operands.pace == 0)
        lookahead_pace(&operands, product.depth * divide_up(product.rows, tile_rows(product.vectors)));
    product.ahead = operands.count > 0 ? &operands : &desk->ahead;
    multiply(&product);
}

static void multiply_panel(Desk *desk, int64_t cells, Planes inputs, const Panel *weights, Planes outputs) {
    const Blocking *blocking = desk->blocking;
    Product product = {
        .rows = (int)cells,
        .vectors = (int)(weights->planes.row / LANES),
        .depth = (int)divide_up(weights->depth.count, blocking->per_word),
        .a_row = inputs.row,
        .a_depth = 1,
        .b_depth = weights->planes.row,
        .c_row = outputs.row,
        .accumulate = weights->depth.first > 0,
        .paired = blocking->per_word == 2,
    };
    for (int plane = 0; plane < blocking->method->planes; plane++) {
        product.a = inputs.data + plane * inputs.plane + weights->depth.first / blocking->per_word;
        product.b = weights->planes.data + plane * weights->planes.plane;
        product.c = outputs.data + plane * outputs.plane;
        multiply_fetching(desk, product, inputs, blocking->fetches_weights && cells > 1);
    }
}

void compute_outputs(Desk *desk, Range cells, Inputs inputs, Range columns, int slot) {
    const Correlation *correlation = desk->correlation;
    const Blocking *blocking = desk->blocking;
    const Sink *sink = correlation->sink;
    Planes outputs = desk->outputs;
    if (outputs_go_in_place(correlation, blocking))
        outputs = tensor_planes(sink->data, sink->channels, cells.first,
                                correlation->outputs.first + columns.first);
    for (int64_t column = columns.first; column < range_end(columns); column += blocking->panel)
        /* Even with no depth at all, one empty product is needed to give zeros. */
        for (int first = 0; first == 0 || first < blocking->depth; first += blocking->depth_block) {
            Packed own = {desk->panel,
                          range_block(first, blocking->depth_block, blocking->depth),
                          {column, blocking->panel},
                          blocking->per_word};
            for (int64_t piece = 0; !desk->weights.data && piece < piece_count(blocking, &own); piece++)
                load_weights(desk, piece_of(blocking, &own, piece));
            Panel weights = panel_of(blocking, desk->weights.data ? &desk->weights : &own, own.depth, column);
            multiply_panel(desk, cells.count, inputs.for_outputs, &weights,
                           from_column(outputs, column - columns.first));
        }
    blocking->method->write_outputs(correlation, cells, columns, outputs, slot);
}

void compute_gradients(Desk *desk, int64_t cells, Inputs inputs, int64_t first_column, const Panel *to,
                       bool add) {
    Product product = {
        .rows = (int)to->depth.count,
        .vectors = (int)(to->planes.row / LANES),
        .depth = (int)divide_up(cells, desk->blocking->per_word),
        .a_row = 1,
        .a_depth = inputs.for_gradients.row,
        .b_depth = desk->outputs.row,
        .c_row = to->planes.row,
        .accumulate = add,
        .paired = desk->blocking->per_word == 2,
    };
    for (int plane = 0; plane < desk->blocking->method->planes; plane++) {
        product.a = inputs.for_gradients.data + plane * inputs.for_gradients.plane + to->depth.first;
        product.b = desk->outputs.data + plane * desk->outputs.plane + to->columns.first - first_column;
        product.c = to->planes.data + plane * to->planes.plane;
        multiply_fetching(desk, product, inputs.for_gradients, false);
    }
}
