#include "compute/view.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

View view_of(Shape shape) {
    static const int IMAGE_ORDER[] = {0, 2, 3, 1};
    View view = {.rank = shape.rank};
    int64_t stride = 1;
    for (int place = shape.rank - 1; place >= 0; place--) {
        int axis = shape.channels_last && place < COUNT_OF(IMAGE_ORDER) ? IMAGE_ORDER[place] : place;
        view.sizes[axis] = shape.sizes[axis];
        view.strides[axis] = stride;
        stride *= shape.sizes[axis];
    }
    return view;
}

int64_t view_offset(View view, int64_t element) {
    for (int axis = view.rank - 1; axis >= 0; element /= view.sizes[axis--])
        view.offset += element % view.sizes[axis] * view.strides[axis];
    return view.offset;
}

View view_broadcast(View view, Shape shape) {
    while (view.rank < shape.rank)
        view = view_insert(view, 0, 1);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (view.sizes[axis] != shape.sizes[axis])
            view.strides[axis] = 0;
        view.sizes[axis] = shape.sizes[axis];
    }
    return view;
}

View view_select(View view, int axis, int64_t position) {
    view.offset += position * view.strides[axis];
    for (view.rank--; axis < view.rank; axis++) {
        view.sizes[axis] = view.sizes[axis + 1];
        view.strides[axis] = view.strides[axis + 1];
    }
    return view;
}

View view_insert(View view, int axis, int64_t size) {
    for (int later = view.rank++; later > axis; later--) {
        view.sizes[later] = view.sizes[later - 1];
        view.strides[later] = view.strides[later - 1];
    }
    view.sizes[axis] = size;
    view.strides[axis] = 0;
    return view;
}

View view_permute(View view, const int *order) {
    View result = view;
    for (int axis = 0; axis < view.rank; axis++) {
        result.sizes[axis] = view.sizes[order[axis]];
        result.strides[axis] = view.strides[order[axis]];
    }
    return result;
}

View view_move(View view, int axis, int place) {
    View result = view_insert(view_select(view, axis, 0), place, view.sizes[axis]);
    result.strides[place] = view.strides[axis];
    return result;
}

View view_split(View view, int axis, int64_t inner) {
    view = view_insert(view, axis, view.sizes[axis] / inner);
    view.strides[axis] = view.strides[axis + 1] * inner;
    view.sizes[axis + 1] = inner;
    return view;
}

static bool lies_outside(const View *views, int count, int axis, int other) {
    for (const View *view = views; view < views + count; view++)
        if (llabs(view->strides[axis]) != llabs(view->strides[other]))
            return llabs(view->strides[axis]) > llabs(view->strides[other]);
    return false;
}

/* Leaves out the axes of size 1, and gives how many remain. */
static int sort_axes(const View *views, int count, int *order) {
    int rank = 0;
    for (int axis = 0; axis < views->rank; axis++) {
        if (views->sizes[axis] == 1)
            continue;
        int place = rank++;
        for (; place > 0 && lies_outside(views, count, axis, order[place - 1]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    return rank;
}

static bool runs_into(const View *views, int count, int axis, int next) {
    bool runs = true;
    for (const View *view = views; runs && view < views + count; view++)
        runs = view->strides[axis] == view->strides[next] * view->sizes[next];
    return runs;
}

/* Every call of a strided primitive pays for this, so it changes each view once, in place. */
void views_simplify(View *views, int count) {
    int order[MAX_VIEW_RANK], rank = 0;
    int64_t sizes[MAX_VIEW_RANK] = {1};
    for (int place = 0, sorted = sort_axes(views, count, order); place < sorted; place++) {
        if (rank == 0 || !runs_into(views, count, order[rank - 1], order[place]))
            sizes[rank++] = 1;
        sizes[rank - 1] *= views->sizes[order[place]];
        order[rank - 1] = order[place];
    }
    for (View *view = views; view < views + count; view++) {
        int64_t strides[MAX_VIEW_RANK] = {1};
        for (int axis = 0; axis < rank; axis++)
            strides[axis] = view->strides[order[axis]];
        view->rank = MAX(rank, 1);
        memcpy(view->sizes, sizes, sizeof sizes);
        memcpy(view->strides, strides, sizeof strides);
    }
}

bool views_coincide(View one, View other) {
    bool same = one.offset == other.offset;
    for (int axis = 0; axis < one.rank; axis++)
        same &= one.sizes[axis] == 1 || one.strides[axis] == other.strides[axis];
    return same;
}

Shape shape_derived(Shape source, int rank, const int *sizes) {
    Shape shape = {.rank = rank, .channels_last = source.channels_last && rank == 4};
    memcpy(shape.sizes, sizes, (size_t)rank * sizeof *sizes);
    return shape;
}

static int size_from_end(Shape shape, int place) {
    return place <= shape.rank ? shape.sizes[shape.rank - place] : 1;
}

bool shape_broadcast(Shape one, Shape other, Shape *result) {
    int rank = MAX(one.rank, other.rank);
    int sizes[MAX_RANK];
    for (int place = 1; place <= rank; place++) {
        int first = size_from_end(one, place), second = size_from_end(other, place);
        if (first != second && first != 1 && second != 1)
            return false;
        sizes[rank - place] = MAX(first, second);
    }
    *result = shape_derived(one.channels_last ? one : other, rank, sizes);
    return true;
}

bool shape_same_sizes(Shape one, Shape other) {
    return one.rank == other.rank && memcmp(one.sizes, other.sizes, (size_t)one.rank * sizeof(int)) == 0;
}

static bool is_in_written_order(Shape shape) {
    return !shape.channels_last || shape_channels(shape) == 1 || shape_rows(shape) == shape_batch(shape);
}

bool shape_same_order(Shape one, Shape other) {
    if (is_in_written_order(one) && is_in_written_order(other))
        return true;
    return one.channels_last && other.channels_last && shape_batch(one) == shape_batch(other) &&
           shape_channels(one) == shape_channels(other);
}
