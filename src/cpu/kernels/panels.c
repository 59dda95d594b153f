#include "cpu/kernels/panels.h"

enum {
    ROW_BLOCK = 48,     /* an odd number of cache lines, and whole tiles of every height */
    DEPTH_BLOCK = 256,  /* with the next, a block of b that leaves room in L2 */
    COLUMN_BLOCK = 256, /* whole panels */
    FEW_ROWS = 6,       /* up to here b is read just once, so a copy of it cannot pay */
    FEW_STREAMS = 32,   /* rows of b that the hardware can fetch ahead side by side */
};

void pack_rows(Strided from, int64_t rows, int64_t columns, float scale, float *to, ptrdiff_t to_row) {
    if (from.column != 1) {
        matrix_copy(&(MatrixCopy){columns, rows, from.data, from.column, to, to_row, .transpose = true});
        from = (Strided){to, to_row, 1};
        if (scale == 1 && columns % LANES == 0)
            return;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column += LANES)
            lane_store(to + row * to_row + column,
                       scale * lane_load_first(from.data + row * from.row + column, columns - column));
}

void pack_panels(Strided from, float scale, Panels to, Range columns) {
    /* A few rows across all the panels read memory in order. */
    int64_t block = from.column == 1 ? 8 : to.depth;
    for (int64_t depth = 0; depth < to.depth; depth += block)
        for (int64_t first = columns.first; first < range_end(columns); first += PANEL) {
            int64_t count = MIN(PANEL, to.columns - first), width = round_up(count, LANES);
            pack_rows(strided_from(from, depth, first), MIN(block, to.depth - depth), count, scale,
                      to.data + first * to.depth + depth * width, width);
        }
}

/* The microkernel writes whole vectors, so a panel that ends within one takes a detour. */
static void multiply_ragged(Product panel, int64_t columns) {
    alignas(64) float sums[ROW_BLOCK * PANEL];
    for (int64_t row = 0; row < panel.rows; row += ROW_BLOCK) {
        Product part = panel;
        part.rows = (int)MIN(ROW_BLOCK, panel.rows - row);
        part.a += row * panel.a_row;
        part.c = sums;
        part.c_row = PANEL;
        part.accumulate = false;
        multiply(&part);
        matrix_copy(&(MatrixCopy){part.rows, columns, sums, PANEL, panel.c + row * panel.c_row, panel.c_row,
                                  .add = panel.accumulate});
    }
}

static int64_t even_block(int64_t total, int64_t limit, int64_t grain) {
    return total <= limit ? total : round_up(divide_up(total, divide_up(total, limit)), grain);
}

void multiply_rows(const Matrices *product) {
    int64_t block = even_block(product->depth, DEPTH_BLOCK, 1);
    for (int64_t column = 0; column < product->columns; column += PANEL)
        for (int64_t depth = 0; depth < product->depth; depth += block) {
            int64_t columns = MIN(PANEL, product->columns - column);
            Product panel = {
                .rows = (int)product->rows,
                .vectors = (int)divide_up(columns, LANES),
                .depth = (int)MIN(block, product->depth - depth),
                .a = strided_from(product->a, 0, depth).data,
                .a_row = product->a.row,
                .a_depth = product->a.column,
                .b = strided_from(product->b, depth, column).data,
                .b_depth = product->b.row,
                .c = product->c + column,
                .c_row = product->c_row,
                .accumulate = product->accumulate || depth > 0,
                .ahead = product->ahead,
            };
            if (columns % LANES == 0)
                multiply(&panel);
            else
                multiply_ragged(panel, columns);
        }
}

void multiply_panels(const Matrices *product, Panels b, Range columns) {
    Matrices panel = *product;
    panel.depth = b.depth;
    for (int64_t first = columns.first; first < range_end(columns); first += PANEL) {
        panel.columns = MIN(PANEL, b.columns - first);
        panel.b = (Strided){b.data + first * b.depth, round_up(panel.columns, LANES), 1};
        panel.c = product->c + first;
        multiply_rows(&panel);
    }
}

/* ---- Any matrices ---- */

static Matrices block_of(const Matrices *product, Range rows, Range columns, Range depths) {
    return (Matrices){
        .rows = rows.count,
        .columns = columns.count,
        .depth = depths.count,
        .a = strided_from(product->a, rows.first, depths.first),
        .b = strided_from(product->b, depths.first, columns.first),
        .c = product->c + rows.first * product->c_row + columns.first,
        .c_row = product->c_row,
        .accumulate = product->accumulate || depths.first > 0,
        .ahead = product->ahead,
    };
}

static void multiply_block(const Matrices *block, float scale) {
    alignas(64) float packed_b[DEPTH_BLOCK * COLUMN_BLOCK];
    alignas(64) float packed_a[DEPTH_BLOCK * ROW_BLOCK];
    Range columns = {0, block->columns};
    Panels b = {packed_b, block->depth, block->columns};
    pack_panels(block->b, scale, b, columns);
    for (int64_t row = 0; row < block->rows; row += ROW_BLOCK) {
        Matrices part =
            block_of(block, range_block(row, ROW_BLOCK, block->rows), columns, (Range){0, b.depth});
        if (part.a.column > COLUMN_BLOCK / 2) { /* its depths lie far apart, and crowd few cache sets */
            pack_rows(strided_transposed(part.a), part.depth, part.rows, 1, packed_a, ROW_BLOCK);
            part.a = (Strided){packed_a, 1, ROW_BLOCK};
        }
        multiply_panels(&part, b, columns);
    }
}

static void multiply_packing(const Matrices *product, float scale) {
    int64_t width = even_block(product->columns, COLUMN_BLOCK, PANEL);
    int64_t depth = even_block(product->depth, DEPTH_BLOCK, LANES);
    for (int64_t column = 0; column < product->columns; column += width)
        for (int64_t first = 0; first < product->depth; first += depth) {
            Matrices block =
                block_of(product, (Range){0, product->rows}, range_block(column, width, product->columns),
                         range_block(first, depth, product->depth));
            multiply_block(&block, scale);
        }
}

static void multiply_in_place(const Matrices *product) {
    Range rows = {0, product->rows};
    int64_t whole = product->columns / LANES * LANES;
    int64_t depth = product->columns > 2 * PANEL ? FEW_STREAMS : product->depth;
    for (int64_t first = 0; first < product->depth; first += depth) {
        Matrices block =
            block_of(product, rows, (Range){0, whole}, range_block(first, depth, product->depth));
        multiply_rows(&block);
    }
    if (whole < product->columns) {
        Matrices rest =
            block_of(product, rows, (Range){whole, product->columns - whole}, (Range){0, product->depth});
        multiply_packing(&rest, 1);
    }
}

/* The dot products of a row with up to LANES columns of b, which are runs of memory too. */
static lane dot_products(const float *row, Strided b, int64_t depth, int64_t columns) {
    enum { TOGETHER = 4 };
    lane totals[LANES] = {};
    for (int64_t first = 0; first < columns; first += TOGETHER) {
        lane sums[TOGETHER] = {};
        for (int64_t at = 0; at < depth; at += LANES) {
            lane values = lane_load_first(row + at, depth - at);
            UNROLL
            for (int way = 0; way < TOGETHER; way++)
                sums[way] += values * lane_load_first(b.data + MIN(first + way, columns - 1) * b.column + at,
                                                      depth - at);
        }
        memcpy(totals + first, sums, sizeof sums);
    }
    lane_transpose(totals);
    UNROLL
    for (int index = 1; index < LANES; index++)
        totals[0] += totals[index];
    return totals[0];
}

static void multiply_by_dots(const Matrices *product, float scale) {
    for (int64_t column = 0; column < product->columns; column += LANES)
        for (int64_t row = 0; row < product->rows; row++) {
            int64_t count = MIN(LANES, product->columns - column);
            float *c = product->c + row * product->c_row + column;
            lane sums = scale * dot_products(strided_from(product->a, row, 0).data,
                                             strided_from(product->b, 0, column), product->depth, count);
            lane_store_first(c, product->accumulate ? sums + lane_load_first(c, count) : sums, count);
        }
}

/* With hardly any depth the work is all in writing c, which is quickest in order. */
static void multiply_shallow(const Matrices *product) {
    for (int64_t row = 0; row < product->rows; row += FEW_ROWS) {
        Matrices block = block_of(product, range_block(row, FEW_ROWS, product->rows),
                                  (Range){0, product->columns}, (Range){0, product->depth});
        multiply_in_place(&block);
    }
}

void multiply_matrices(const Matrices *product, float scale) {
    bool usable = product->b.column == 1 && scale == 1; /* b, as it is */
    bool few_rows = product->rows <= FEW_ROWS;
    bool compact = product->b.row <= PANEL && product->columns % LANES == 0 && product->a.column <= PANEL;
    if (few_rows && product->a.column == 1 && product->b.row == 1 && product->depth >= LANES)
        multiply_by_dots(product, scale);
    else if (usable && (few_rows || compact))
        multiply_in_place(product);
    else if (usable && product->depth <= FEW_ROWS && product->columns > COLUMN_BLOCK)
        multiply_shallow(product);
    else
        multiply_packing(product, scale);
}
