/*
 * The strided copy. The views are cut into boxes of sheets, rows and columns, with the columns along the
 * destination's memory. How the source lies decides which of a few loops moves a box.
 */
#include "compute/jobs/copy.h"
#include "cpu/kernels/stage.h"

#include <stdlib.h>

enum { SHEETS, ROWS, COLUMNS, BOX_RANK };
enum { TO, FROM };
enum { SMALL_BOX = 4096, LARGE_BOX = 16384, BOX_ROWS = 128 }; /* floats, and rows if it is transposed */
enum { LONG_RUN = 1024 };            /* the C library copies these without reading the destination first */
enum { NARROW = MIN(4, LANES / 2) }; /* so few vectors are cheaper to permute than a square */

typedef enum {
    MOVE_RUNS,        /* the source's columns are neighbours too */
    MOVE_PICKS,       /* they are a few floats apart, backwards, or all the same */
    MOVE_INTERLEAVED, /* its rows are neighbours, and there are few columns */
    MOVE_TRANSPOSED,  /* its rows are neighbours */
    MOVE_SINGLY,
} Method;

typedef enum { STORE, STORE_PAST_CACHE, ADD } Writing;

typedef struct {
    const float *from;
    float *to;
    int64_t sizes[BOX_RANK], from_steps[BOX_RANK], to_steps[BOX_RANK];
    const ptrdiff_t *starts;        /* of a vector of columns, in the source */
    ptrdiff_t from_ahead, to_ahead; /* to the next box, which is fetched meanwhile */
} Box;

typedef struct {
    const float *from;
    float *to;
    View views[2];             /* with the box's axes last */
    int64_t extents[BOX_RANK]; /* of a whole box */
    View corners[2];           /* where the boxes start */
    ptrdiff_t starts[LANES];
    Method method;
    Writing writing;
    bool staged; /* boxes go past the cache although their rows are not whole lines */
    int tasks;
} Work;

/* Indices count modulo LANES. */
ALWAYS_INLINE lane lane_permute(lane values, int_lane indices) {
#if __has_builtin(__builtin_shuffle)
    return __builtin_shuffle(values, indices);
#else
    lane result = {};
    for (int index = 0; index < LANES; index++)
        result[index] = values[indices[index] & (LANES - 1)];
    return result;
#endif
}

ALWAYS_INLINE lane take(const Box *box, const float *from, int64_t count) {
    fetch_to_l2(from + box->from_ahead);
    return lane_load_first(from, count);
}

ALWAYS_INLINE void put(const Box *box, float *to, lane value, int64_t count, Writing writing) {
    if (writing == STORE_PAST_CACHE) {
        lane_store_past_cache(to, value);
        return;
    }
    fetch_to_write(to + box->to_ahead);
    lane_store_first(to, writing == ADD ? value + lane_load_first(to, count) : value, count);
}

/* ---- Each of these moves one sheet ---- */

ALWAYS_INLINE void move_runs(const Box *box, const float *from, float *to, Writing writing) {
    int64_t columns = box->sizes[COLUMNS];
    for (int64_t row = 0; row < box->sizes[ROWS];
         row++, from += box->from_steps[ROWS], to += box->to_steps[ROWS]) {
        if (writing == STORE && columns >= LONG_RUN) {
            memcpy(to, from, (size_t)columns * sizeof *to);
            continue;
        }
        int64_t at = 0;
        for (; at + LANES <= columns; at += LANES)
            put(box, to + at, take(box, from + at, LANES), LANES, writing);
        if (at < columns)
            put(box, to + at, take(box, from + at, columns % LANES), columns % LANES, writing);
    }
}

/* from[0], from[step], ... out of the whole vectors that they lie in. */
ALWAYS_INLINE lane pick(const Box *box, const float *from, int step, int count) {
    int last = (count - 1) * step, lowest = MIN(last, 0), span = abs(last) + 1;
    int_lane indices = lane_indices() * step - lowest;
    lane value = lane_permute(take(box, from + lowest, span), indices);
    for (int at = LANES; at < span; at += LANES)
        value = lane_select(indices >= at, lane_permute(take(box, from + lowest + at, span - at), indices),
                            value);
    return value;
}

ALWAYS_INLINE void move_picks(const Box *box, const float *from, float *to, Writing writing) {
    int columns = (int)box->sizes[COLUMNS], step = (int)box->from_steps[COLUMNS];
    for (int64_t row = 0; row < box->sizes[ROWS];
         row++, from += box->from_steps[ROWS], to += box->to_steps[ROWS]) {
        int at = 0;
        for (; at + LANES <= columns; at += LANES)
            put(box, to + at, pick(box, from + at * step, step, LANES), LANES, writing);
        if (at < columns)
            put(box, to + at, pick(box, from + at * step, step, columns % LANES), columns % LANES, writing);
    }
}

ALWAYS_INLINE void interleave(const Box *box, const float *from, float *to, int columns, Writing writing) {
    for (int64_t left = box->sizes[ROWS]; left > 0; left -= LANES, from += LANES, to += LANES * columns) {
        lane threads[NARROW];
        UNROLL
        for (int column = 0; column < columns; column++)
            threads[column] = take(box, from + box->starts[column], left);
        UNROLL
        for (int at = 0; at < LANES * columns; at += LANES) {
            int_lane places = lane_indices() + at;
            lane value = lane_permute(threads[0], places / columns);
            UNROLL
            for (int column = 1; column < columns; column++)
                value = lane_select(places % columns == column,
                                    lane_permute(threads[column], places / columns), value);
            if (at < left * columns)
                put(box, to + at, value, left * columns - at, writing);
        }
    }
}

ALWAYS_INLINE void move_interleaved(const Box *box, const float *from, float *to, Writing writing) {
    UNROLL
    for (int columns = 2; columns <= NARROW; columns++)
        if (columns == box->sizes[COLUMNS])
            interleave(box, from, to, columns, writing);
}

ALWAYS_INLINE void transpose_square(const Box *box, const float *from, float *to, int64_t rows,
                                    int64_t columns, Writing writing) {
    lane square[LANES];
    UNROLL
    for (int column = 0; column < LANES; column++)
        square[column] = column < columns ? take(box, from + box->starts[column], rows) : lane_of(0);
    lane_transpose(square);
    UNROLL
    for (int row = 0; row < LANES; row++, to += box->to_steps[ROWS])
        if (row < rows)
            put(box, to, square[row], columns, writing);
}

/* It follows the source's memory: fetching lines from many pages at once costs more than writing them so. */
ALWAYS_INLINE void move_transposed(const Box *box, const float *from, float *to, Writing writing) {
    for (int64_t column = 0; column < box->sizes[COLUMNS]; column += LANES)
        for (int64_t row = 0; row < box->sizes[ROWS]; row += LANES) {
            const float *square = from + row + column * box->from_steps[COLUMNS];
            float *image = to + row * box->to_steps[ROWS] + column;
            int64_t rows = box->sizes[ROWS] - row, columns = box->sizes[COLUMNS] - column;
            if (rows >= LANES && columns >= LANES)
                transpose_square(box, square, image, LANES, LANES, writing);
            else
                transpose_square(box, square, image, rows, columns, writing);
        }
}

ALWAYS_INLINE void move_singly(const Box *box, const float *from, float *to, Writing writing) {
    for (int64_t row = 0; row < box->sizes[ROWS];
         row++, from += box->from_steps[ROWS], to += box->to_steps[ROWS])
        for (int64_t column = 0; column < box->sizes[COLUMNS]; column++) {
            float value = from[column * box->from_steps[COLUMNS]],
                  *place = to + column * box->to_steps[COLUMNS];
            *place = writing == ADD ? *place + value : value;
        }
}

static void move_box(const Box *original, Method method, Writing writing) {
    const Box box = *original; /* or every store could be changing it */
    for (int64_t sheet = 0; sheet < box.sizes[SHEETS]; sheet++) {
        const float *from = box.from + sheet * box.from_steps[SHEETS];
        float *to = box.to + sheet * box.to_steps[SHEETS];
        switch (method) {
        case MOVE_RUNS: move_runs(&box, from, to, writing); break;
        case MOVE_PICKS: move_picks(&box, from, to, writing); break;
        case MOVE_INTERLEAVED: move_interleaved(&box, from, to, writing); break;
        case MOVE_TRANSPOSED: move_transposed(&box, from, to, writing); break;
        case MOVE_SINGLY: move_singly(&box, from, to, writing); break;
        }
    }
}

/* ---- Cutting the views into boxes ---- */

static void find_box(const Work *work, int64_t index, Box *box) {
    const View *corners = work->corners;
    box->from = work->from + corners[FROM].offset;
    box->to = work->to + corners[TO].offset;
    box->starts = work->starts;
    for (int axis = corners->rank - 1, side = COLUMNS; axis >= 0; axis--, side--) {
        int64_t position = 0;
        if (corners->sizes[axis] > 1) { /* division is slow */
            position = index % corners->sizes[axis];
            index /= corners->sizes[axis];
        }
        box->from += position * corners[FROM].strides[axis];
        box->to += position * corners[TO].strides[axis];
        if (side < 0)
            continue;
        box->sizes[side] =
            range_block(position * work->extents[side], work->extents[side], work->views->sizes[axis]).count;
        box->from_steps[side] = work->views[FROM].strides[axis];
        box->to_steps[side] = work->views[TO].strides[axis];
    }
}

/* Its large frame is to be taken only when it is needed. */
[[gnu::noinline]] static void move_by_stage(const Box *box, Method method) {
    alignas(64) float stage[STAGE_FLOATS];
    Box staged = *box;
    staged.to = stage;
    staged.to_ahead = 0;
    move_box(&staged, method, STORE);
    leave_stage(stage, box->to, box->sizes[SHEETS] * box->sizes[ROWS] * box->sizes[COLUMNS]);
}

static void copy_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Range part = range_part(view_count(work->corners[TO]), 1, work->tasks, task);
    Box boxes[2] = {};
    find_box(work, part.first, &boxes[0]);
    for (int64_t done = 0; done < part.count; done++) {
        Box *box = &boxes[done % 2], *next = &boxes[1 - done % 2];
        find_box(work, part.first + MIN(done + 1, part.count - 1), next);
        box->from_ahead = next->from - box->from;
        box->to_ahead = next->to - box->to;
        if (work->staged)
            move_by_stage(box, work->method);
        else
            move_box(box, work->method, work->writing);
    }
}

/* Leaves the fewest axes, in the order of the destination's memory. */
static void tidy_views(View views[2]) {
    for (int axis = 0; axis < views->rank; axis++)
        for (int side = FROM; side >= TO && views[TO].strides[axis] < 0; side--)
            views[side] = view_narrow(views[side], axis, views->sizes[axis] - 1, views->sizes[axis], -1);
    views_simplify(views, 2);
}

/* Makes the rows of the axis along which the source's values are neighbours, if there is one. */
static bool find_rows(View views[2]) {
    int rows = views->rank - 2, axis = rows;
    while (axis >= 0 && views[FROM].strides[axis] != 1)
        axis--;
    if (axis < 0)
        return false;
    views[TO] = view_move(views[TO], axis, rows);
    views[FROM] = view_move(views[FROM], axis, rows);
    return true;
}

/* Few columns take in the sheets if those continue them in the destination, as in a pixel shuffle. */
static void place_columns(Work *work) {
    View *views = work->views;
    int last = views->rank - 1, sheets = last - 2;
    int64_t columns = views->sizes[last], together = columns * views->sizes[sheets];
    bool widens = together <= LANES && views[TO].strides[sheets] == columns;
    for (int column = 0; column < MIN(widens ? together : columns, LANES); column++)
        work->starts[column] =
            column / columns * views[FROM].strides[sheets] + column % columns * views[FROM].strides[last];
    for (View *view = views; widens && view < views + 2; view++) {
        *view = view_insert(view_select(*view, sheets, 0), 0, 1);
        view->sizes[last] = together;
    }
}

static Method choose_method(Work *work) {
    View *views = work->views;
    int last = views->rank - 1;
    int64_t step = views[FROM].strides[last];
    if (views[TO].strides[last] != 1)
        return MOVE_SINGLY;
    if (step == 1)
        return MOVE_RUNS;
    bool is_near = llabs(step) <= NARROW;
    if (step == 0 || !find_rows(views) || (is_near && views->sizes[last] > NARROW))
        return is_near ? MOVE_PICKS : MOVE_SINGLY;
    place_columns(work);
    int64_t columns = views->sizes[last];
    return columns > 1 && columns <= NARROW && views[TO].strides[last - 1] == columns ? MOVE_INTERLEAVED
                                                                                      : MOVE_TRANSPOSED;
}

static void cut_boxes(Work *work, int64_t room) {
    /* Where the source runs along the rows, a box needs whole cache lines in both directions. */
    bool crosses = work->views[FROM].strides[work->views->rank - 2] == 1;
    work->corners[TO] = work->views[TO];
    work->corners[FROM] = work->views[FROM];
    for (int axis = work->views->rank - 1, side = COLUMNS; side >= 0; axis--, side--) {
        int64_t size = work->views->sizes[axis], extent = room;
        if (crosses && side == COLUMNS)
            extent /= MIN(work->views->sizes[axis - 1], BOX_ROWS);
        if (crosses && side != SHEETS)
            extent = round_up(extent, LINE_FLOATS);
        work->extents[side] = extent = MIN(extent, size);
        room = divide_up(room, extent);
        for (View *corners = work->corners; corners < work->corners + 2; corners++)
            *corners = view_narrow(*corners, axis, 0, divide_up(size, extent), extent);
    }
}

static int64_t reach_of(const View *view) {
    int64_t reach = 0;
    for (int axis = 0; axis < view->rank; axis++)
        reach = MAX(reach, view->sizes[axis] * llabs(view->strides[axis]));
    return reach;
}

/* Reading much of a tensor costs as much cache as reading all of it: the gaps leave their sets unused. */
static bool goes_past_cache(const View views[2]) {
    return outgrows_caches(MAX(reach_of(&views[TO]), MIN(reach_of(&views[FROM]), 4 * view_count(views[TO]))));
}

static bool writes_whole_lines(const Work *work) {
    View view = work->views[TO];
    int64_t run = view.sizes[--view.rank];
    if (work->method == MOVE_INTERLEAVED)
        run *= view.sizes[--view.rank];
    int64_t bits = run | (int64_t)((uintptr_t)(work->to + view.offset) / sizeof(float));
    for (int axis = 0; axis < view.rank; axis++)
        bits |= view.strides[axis];
    return bits % LINE_FLOATS == 0;
}

/* False unless each box is then a single run in the destination. */
static bool cut_boxes_for_stage(Work *work) {
    cut_boxes(work, SMALL_BOX);
    const int64_t *strides = work->views[TO].strides + work->views->rank - BOX_RANK;
    int64_t run = 1;
    for (int side = COLUMNS; side >= SHEETS; run *= work->extents[side--])
        if (work->extents[side] > 1 && strides[side] != run)
            return false;
    return run <= STAGE_FLOATS;
}

/* Cutting boxes would take as long as the copy itself. */
static bool copy_if_one_short_run(const Device *device, const Copy *job, const View views[2]) {
    if (views->rank > 1 || views[TO].strides[0] != 1 || views[FROM].strides[0] != 1 || !job->from ||
        job->accumulate || task_count(device, views->sizes[0], 2) > 1 || outgrows_caches(views->sizes[0]))
        return false;
    memcpy(job->to + views[TO].offset, job->from + views[FROM].offset,
           (size_t)views->sizes[0] * sizeof(float));
    return true;
}

void PRIMITIVE(copy)(Device *device, const Copy *job) {
    Work work = {job->from, job->to, {job->to_view, job->from_view}};
    if (!job->from) {
        work.from = &job->fill;
        work.views[FROM] = (View){job->to_view.rank};
        memcpy(work.views[FROM].sizes, job->to_view.sizes, sizeof job->to_view.sizes);
    }
    tidy_views(work.views);
    if (copy_if_one_short_run(device, job, work.views))
        return;
    for (View *view = work.views; view < work.views + 2; view++)
        while (view->rank < BOX_RANK)
            *view = view_insert(*view, 0, 1);
    work.method = choose_method(&work);
    bool past_cache = !job->accumulate && goes_past_cache(work.views);
    work.writing = job->accumulate ? ADD : past_cache && writes_whole_lines(&work) ? STORE_PAST_CACHE : STORE;
    work.staged = past_cache && work.writing == STORE && cut_boxes_for_stage(&work);
    if (!work.staged)
        cut_boxes(&work, view_count(job->to_view) < 64 * LARGE_BOX ? SMALL_BOX : LARGE_BOX);
    work.tasks = task_count(device, view_count(job->to_view), view_count(work.corners[TO]));
    pool_run(device->pool, work.tasks, copy_task, &work);
}
