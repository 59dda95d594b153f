/* The strided copy. Threads follow the destination's memory, or cross over to it in tiles. */
#include "cuda/kernels/divisor.h"
#include "cuda/kernels/pack.h"

enum { TO, FROM };
/* A thread that moves single values starts this many loads before it waits for one. */
enum { DEPTH = 4, TILE_VALUES = DEPTH * BLOCK_THREADS };

typedef struct {
    int32_t to, from;
} Offsets;

/* The axes are listed fastest first. */
typedef struct {
    const float *from;
    float *to;
    float fill;
    bool accumulate;
    int rank;
    uint32_t count;
    Divisor sizes[MAX_VIEW_RANK];
    Offsets steps[MAX_VIEW_RANK];
} Walk;

FORMULA Offsets stepped(Offsets offsets, Offsets step, uint32_t times) {
    offsets.to += (int32_t)times * step.to;
    offsets.from += (int32_t)times * step.from;
    return offsets;
}

FORMULA Offsets locate(const Walk *walk, uint32_t index, int first_axis) {
    Offsets offsets = {0, 0};
    for (int axis = first_axis; axis < walk->rank; axis++)
        offsets = stepped(offsets, walk->steps[axis], split_off(&index, walk->sizes[axis]));
    return offsets;
}

FORMULA Pack take(const Walk *walk, Offsets at, int width) {
    Pack pack = walk->from ? load_pack(walk->from, at.from, TYPE_F32, width) : pack_of(walk->fill);
    if (walk->accumulate) {
        Pack there = load_pack(walk->to, at.to, TYPE_F32, width);
        EACH_VALUE (width)
            pack.values[value] += there.values[value];
    }
    return pack;
}

KERNEL(copy_wide, Walk, walk) {
    EACH_INDEX (index, walk->count) {
        Offsets at = locate(walk, index, 0);
        store_pack(walk->to, at.to, TYPE_F32, WIDE, take(walk, at, WIDE));
    }
}

/* A thread's share of TILE_VALUES values. */
#define EACH_TURN(turn, place) \
    UNROLL                     \
    for (uint32_t turn = 0, place = threadIdx.x; turn < DEPTH; turn++, place += BLOCK_THREADS)

KERNEL(copy_singly, Walk, walk) {
    EACH_BLOCK_INDEX (index, (walk->count + TILE_VALUES - 1) / TILE_VALUES) {
        uint32_t first = index * TILE_VALUES;
        int32_t targets[DEPTH] = {};
        float values[DEPTH] = {};
        EACH_TURN (turn, place)
            if (first + place < walk->count) {
                Offsets at = locate(walk, first + place, 0);
                targets[turn] = at.to;
                values[turn] = take(walk, at, 1).values[0];
            }
        EACH_TURN (turn, place)
            if (first + place < walk->count)
                walk->to[targets[turn]] = values[turn];
    }
}

/*
 * The destination runs along the columns, and the source along the rows. These are the walk's first two axes,
 * along which it counts tiles and steps over values. A tile's sides are powers of two.
 */
typedef struct {
    Walk walk;
    uint32_t columns, rows;
    int column_bits, row_bits;
} Crossing;

typedef struct {
    Offsets corner;
    uint32_t columns, rows; /* from the corner to the edges */
} Tile;

FORMULA Tile tile_at(const Crossing *crossing, uint32_t index) {
    const Walk *walk = &crossing->walk;
    uint32_t column = split_off(&index, walk->sizes[0]) << crossing->column_bits;
    uint32_t row = split_off(&index, walk->sizes[1]) << crossing->row_bits;
    Tile tile = {stepped(stepped(locate(walk, index, 2), walk->steps[0], column), walk->steps[1], row),
                 crossing->columns - column, crossing->rows - row};
    return tile;
}

FORMULA Offsets in_tile(const Walk *walk, Tile tile, uint32_t column, uint32_t row) {
    return stepped(stepped(tile.corner, walk->steps[0], column), walk->steps[1], row);
}

KERNEL(copy_crossing, Crossing, crossing) {
    __shared__ float values[TILE_VALUES + TILE_VALUES / 2];
    const Walk *walk = &crossing->walk;
    uint32_t columns = 1U << crossing->column_bits, rows = 1U << crossing->row_bits;
    uint32_t pitch = rows + 1; /* an odd one puts neighbouring columns in different banks */
    EACH_BLOCK_INDEX (index, walk->count) {
        Tile tile = tile_at(crossing, index);
        float loaded[DEPTH] = {};
        EACH_TURN (turn, place) {
            uint32_t column = place >> crossing->row_bits, row = place & (rows - 1);
            if (column < tile.columns && row < tile.rows)
                loaded[turn] = walk->from[in_tile(walk, tile, column, row).from];
        }
        __syncthreads(); /* the last tile has been read */
        EACH_TURN (turn, place)
            values[(place >> crossing->row_bits) * pitch + (place & (rows - 1))] = loaded[turn];
        __syncthreads();
        EACH_TURN (turn, place) {
            uint32_t column = place & (columns - 1), row = place >> crossing->column_bits;
            if (column < tile.columns && row < tile.rows) {
                float *to = walk->to + in_tile(walk, tile, column, row).to,
                      value = values[column * pitch + row];
                *to = walk->accumulate ? *to + value : value;
            }
        }
    }
}

static Walk walk_over(const Copy *job, const View views[2]) {
    Walk walk = {job->from ? job->from + views[FROM].offset : nullptr,
                 job->to + views[TO].offset,
                 job->fill,
                 job->accumulate,
                 views->rank,
                 (uint32_t)view_count(views[TO])};
    for (int place = 0, axis = views->rank - 1; axis >= 0; place++, axis--) {
        walk.sizes[place] = divisor_of(views->sizes[axis]);
        walk.steps[place].to = (int32_t)views[TO].strides[axis];
        walk.steps[place].from = (int32_t)views[FROM].strides[axis];
    }
    return walk;
}

static bool has_wide_runs(const float *tensor, View view) {
    int last = view.rank - 1;
    bool has = view.strides[last] == 1 && holds_packs(tensor + view.offset, view.sizes[last]);
    for (int axis = 0; axis < last; axis++)
        has &= view.strides[axis] % WIDE == 0;
    return has;
}

static void copy_runs(Device *device, const Copy *job, View views[2]) {
    int last = views->rank - 1;
    for (View *view = views; view < views + 2; view++)
        *view = view_narrow(*view, last, 0, view->sizes[last] / WIDE, WIDE);
    Walk walk = walk_over(job, views);
    LAUNCH(device, copy_wide, blocks_for(device, walk.count), &walk);
}

/* The axis along which the source's values are neighbours, if it is worth tiles; otherwise -1. */
static int crossing_axis(const View *from) {
    int last = from->rank - 1;
    for (int axis = 0; axis < last && llabs(from->strides[last]) > 1; axis++)
        if (llabs(from->strides[axis]) == 1 && from->sizes[axis] * from->sizes[last] >= TILE_VALUES / 4)
            return axis;
    return -1;
}

static int bits_to_count(int64_t count) {
    int bits = 0;
    while ((int64_t)1 << bits < count)
        bits++;
    return bits;
}

/* A tile is square, unless one side is short. */
static void copy_tiles(Device *device, const Copy *job, View views[2], int row_axis) {
    int last = views->rank - 1, tile_bits = bits_to_count(TILE_VALUES);
    for (View *view = views; view < views + 2; view++)
        *view = view_move(*view, row_axis, last - 1);
    int64_t columns = views->sizes[last], rows = views->sizes[last - 1];
    int column_bits = MIN(bits_to_count(columns), MAX(tile_bits / 2, tile_bits - bits_to_count(rows)));
    int row_bits = tile_bits - column_bits;
    views->sizes[last] = divide_up(columns, 1 << column_bits);
    views->sizes[last - 1] = divide_up(rows, 1 << row_bits);
    Crossing crossing = {walk_over(job, views), (uint32_t)columns, (uint32_t)rows, column_bits, row_bits};
    LAUNCH(device, copy_crossing, blocks_for(device, (int64_t)crossing.walk.count * BLOCK_THREADS),
           &crossing);
}

void cuda_copy(Device *device, const Copy *job) {
    View views[] = {job->to_view, job->from ? job->from_view : job->to_view};
    if (view_count(views[TO]) == 0)
        return;
    views_simplify(views, 2);
    int row_axis = job->from ? crossing_axis(&views[FROM]) : -1;
    if (has_wide_runs(job->to, views[TO]) && (!job->from || has_wide_runs(job->from, views[FROM]))) {
        copy_runs(device, job, views);
    } else if (row_axis >= 0) {
        copy_tiles(device, job, views, row_axis);
    } else {
        Walk walk = walk_over(job, views);
        LAUNCH(device, copy_singly, blocks_for(device, divide_up(walk.count, DEPTH)), &walk);
    }
}
