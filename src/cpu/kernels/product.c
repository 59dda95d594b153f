#include "cpu/kernels/product.h"

typedef lane Tile[MAX_ROWS][PANEL_VECTORS];

/* Adds the products of one depth. */
ALWAYS_INLINE void add_products(Tile sums, const float *a, ptrdiff_t a_row, const float *b, int rows,
                                int vectors, bool paired) {
    lane weights[PANEL_VECTORS];
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
        weights[vector] = lane_load(b + vector * LANES);
    UNROLL
    for (int row = 0; row < rows; row++) {
        lane value = lane_of_word(a + row * a_row);
        UNROLL
        for (int vector = 0; vector < vectors; vector++)
            sums[row][vector] = paired ? lane_add_pair_products(sums[row][vector], value, weights[vector])
                                       : sums[row][vector] + value * weights[vector];
    }
}

ALWAYS_INLINE void multiply_tile(const Product *product, const float *a, float *c, int rows, int vectors,
                                 bool paired) {
    /* A small tile has too few sums to cover the multipliers' latency, so neighbouring depths get their own.
     */
    int ways = rows * vectors <= 2 ? 4 : rows * vectors <= 4 ? 2 : 1;
    Tile sums;
    UNROLL
    for (int row = 0; row < rows * ways; row++) {
        UNROLL
        for (int vector = 0; vector < vectors; vector++)
            sums[row][vector] = (lane){};
    }
    const float *b = product->b;
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int vector = 0; vector < vectors; vector += LINE_VECTORS)
            fetch_to_write(c + row * product->c_row + vector * LANES);
    }
    Fetch fetch = lookahead_take(product->ahead, product->depth);
    int left = product->depth;
    for (; left >= ways; left -= ways) {
        UNROLL
        for (int way = 0; way < ways; way++, a += product->a_depth, b += product->b_depth) {
            fetch_turn(&fetch);
            add_products(sums + way * rows, a, product->a_row, b, rows, vectors, paired);
        }
    }
    for (; ways > 1 && left > 0; left--, a += product->a_depth, b += product->b_depth)
        add_products(sums, a, product->a_row, b, rows, vectors, paired);
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int vector = 0; vector < vectors; vector++) {
            UNROLL
            for (int way = 1; way < ways; way++)
                sums[row][vector] += sums[way * rows + row][vector];
            float *to = c + row * product->c_row + vector * LANES;
            /* Old sums are added last, so that they have had time to arrive. */
            lane_store(to, product->accumulate ? sums[row][vector] + lane_load(to) : sums[row][vector]);
        }
    }
}

typedef void Tiles(const Product *product, int first_row, int count);

ALWAYS_INLINE void multiply_tiles(const Product *original, int first_row, int count, int rows, int vectors) {
    if (vectors > PANEL_VECTORS || rows > tile_rows(vectors))
        return; /* never called; this keeps it from being compiled */
    const Product product = *original;
    for (int row = first_row; row < first_row + count * rows; row += rows) {
        const float *a = product.a + row * product.a_row;
        float *c = product.c + row * product.c_row;
        if (product.paired)
            multiply_tile(&product, a, c, rows, vectors, true);
        else
            multiply_tile(&product, a, c, rows, vectors, false);
    }
}

/* One copy of the loop for each shape of tile. */
#define EACH_HEIGHT(X, vectors) \
    X(1, vectors)               \
    X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors) X(7, vectors) X(8, vectors)
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#define DEFINE_TILES(rows, vectors)                                                          \
    static void tiles_##rows##x##vectors(const Product *product, int first_row, int count) { \
        multiply_tiles(product, first_row, count, rows, vectors);                            \
    }
#define LIST_TILES(rows, vectors) [vectors][rows] = tiles_##rows##x##vectors,

EACH_SHAPE(DEFINE_TILES)
static Tiles *const tiles[5][MAX_ROWS + 1] = {EACH_SHAPE(LIST_TILES)};

void multiply(const Product *product) {
    /* Tiles of two neighbouring heights, since a short last tile would leave the multipliers idle. */
    int count = (int)divide_up(product->rows, tile_rows(product->vectors));
    int height = product->rows / count;
    int taller = product->rows % count;
    if (taller)
        tiles[product->vectors][height + 1](product, 0, taller);
    tiles[product->vectors][height](product, taller * (height + 1), count - taller);
}

ALWAYS_INLINE void put(float *to, lane value, int64_t count, bool add) {
    lane_store_first(to, add ? value + lane_load_first(to, count) : value, count);
}

ALWAYS_INLINE void transpose_square(const MatrixCopy *copy, int64_t row, int64_t column, int64_t rows,
                                    int64_t columns) {
    lane square[LANES];
    const float *from = copy->from + row * copy->from_row + column;
    UNROLL
    for (int index = 0; index < LANES; index++)
        square[index] = index < rows ? lane_load_first(from + index * copy->from_row, columns) : (lane){};
    lane_transpose(square);
    float *to = copy->to + column * copy->to_row + row;
    UNROLL
    for (int index = 0; index < LANES; index++)
        if (index < columns)
            put(to + index * copy->to_row, square[index], rows, copy->add);
}

ALWAYS_INLINE void copy_rows(MatrixCopy copy, bool add) {
    int64_t whole = copy.columns / LANES * LANES;
    for (int64_t row = 0; row < copy.rows; row++, copy.from += copy.from_row, copy.to += copy.to_row) {
        for (int64_t column = 0; column < whole; column += LANES)
            put(copy.to + column, lane_load(copy.from + column), LANES, add);
        if (whole < copy.columns)
            put(copy.to + whole, lane_load_first(copy.from + whole, copy.columns % LANES),
                copy.columns % LANES, add);
    }
}

static void copy_transposed(MatrixCopy copy) {
    for (int64_t row = 0; row < copy.rows; row += LANES)
        for (int64_t column = 0; column < copy.columns; column += LANES)
            if (copy.rows - row >= LANES && copy.columns - column >= LANES)
                transpose_square(&copy, row, column, LANES, LANES);
            else
                transpose_square(&copy, row, column, copy.rows - row, copy.columns - column);
}

void matrix_copy(const MatrixCopy *copy) {
    if (copy->transpose)
        copy_transposed(*copy);
    else if (copy->add)
        copy_rows(*copy, true);
    else
        copy_rows(*copy, false);
}
