/*
 * Strided views, with which general primitives address a tensor whatever its layout. These functions only do
 * arithmetic on the host; a layer's setup has checked their arguments.
 *
 * Layout is a choice that no cfg can see. Only a tensor of rank 4 can be channels-last. An input given by
 * width, height and channels is, and so is a result of rank 4 that is made from one (shape_derived). All else
 * is stored as written. A layer must be right for both: it uses Views, or has its input arranged.
 */
#pragma once

#include "compute/tensor.h"

enum { MAX_VIEW_RANK = 8 };

/* Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ... A stride may be 0 or negative. */
typedef struct {
    int rank;
    int64_t sizes[MAX_VIEW_RANK], strides[MAX_VIEW_RANK];
    int64_t offset;
} View;

/* The whole tensor, with its axes in PyTorch's order. */
View view_of(Shape shape);
/* Where an element is, counting them with the last axis fastest. */
int64_t view_offset(View view, int64_t element);

static inline int64_t view_count(View view) {
    int64_t count = 1;
    for (int axis = 0; axis < view.rank; axis++)
        count *= view.sizes[axis];
    return count;
}

/* Keeps `count` positions of an axis: first, first + step, ... */
static inline View view_narrow(View view, int axis, int64_t first, int64_t count, int64_t step) {
    view.offset += first * view.strides[axis];
    view.sizes[axis] = count;
    view.strides[axis] *= step;
    return view;
}

/* Repeats the view to fill the shape, with the last axes lined up as in NumPy. */
View view_broadcast(View view, Shape shape);
/* Keeps one position, and drops the axis. */
View view_select(View view, int axis, int64_t position);
/* Adds an axis along which nothing changes. */
View view_insert(View view, int axis, int64_t size);
/* Axis i of the result is axis order[i] of the view. */
View view_permute(View view, const int *order);
/* Takes an axis to another place, and keeps the order of the others. */
View view_move(View view, int axis, int place);
/* Makes two axes of one; the second has `inner` positions. */
View view_split(View view, int axis, int64_t inner);

/*
 * Rewrites views of equal sizes with the fewest axes, at least one, so that they still pair the same
 * elements. The axes end up in order of the first view's falling strides.
 */
void views_simplify(View *views, int count);
/* Whether views of equal sizes put every element in the same place, so that a copy would change nothing. */
bool views_coincide(View one, View other);

/* A shape with these sizes, in the layout that suits a result made from `source`. */
Shape shape_derived(Shape source, int rank, const int *sizes);
/* NumPy's rule. False if the sizes do not go together. */
bool shape_broadcast(Shape one, Shape other, Shape *result);
bool shape_same_sizes(Shape one, Shape other);
/* Whether reshaping one to the other leaves every value where it is in memory. */
bool shape_same_order(Shape one, Shape other);

/* An image, or (N, D), which counts as an image of one pixel. */
static inline bool shape_is_image(Shape shape) {
    return shape.channels_last || shape.rank == 2;
}
