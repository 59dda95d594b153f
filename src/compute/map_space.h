/* How every back end reads a Map's views. Its space has the sizes that they all broadcast to. */
#pragma once

#include "base/numbers.h"
#include "compute/jobs/map.h"

static inline void widen_space(View *space, const View *view) {
    for (int axis = 0, place = space->rank - view->rank; axis < view->rank; axis++, place++)
        space->sizes[place] = MAX(space->sizes[place], view->sizes[axis]);
}

static inline void find_space(const Map *job, View *space) {
    int inputs = formula_inputs(job->formula);
    *space = (View){job->view.rank};
    for (int index = 0; index < inputs; index++)
        space->rank = MAX(space->rank, job->inputs[index].view.rank);
    widen_space(space, &job->view);
    for (int index = 0; index < inputs; index++)
        widen_space(space, &job->inputs[index].view);
}

/* Repeats a view to fill the space. */
static inline void spread_view(const View *view, const View *space, View *spread) {
    *spread = *space;
    spread->offset = view->offset;
    for (int axis = 0, place = space->rank - view->rank; axis < view->rank; axis++, place++)
        spread->strides[place] = view->sizes[axis] == 1 ? 0 : view->strides[axis];
}

static inline int64_t distinct_values(const View *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->strides[axis] ? view->sizes[axis] : 1;
    return count;
}

static inline void swap_views(View *one, View *other) {
    View spare = *one;
    *one = *other;
    *other = spare;
}

/* The largest tensor decides the order of the axes. Among equals it is the last. */
static inline void simplify_by_largest(View *views, int count) {
    View *lead = views;
    for (View *view = views + 1; view < views + count; view++)
        lead = distinct_values(view) >= distinct_values(lead) ? view : lead;
    swap_views(views, lead);
    views_simplify(views, count);
    swap_views(views, lead);
}

/* What makes a mean of a sum. */
static inline float fold_scale(const Map *job, const View *space) {
    return job->fold == FOLD_MEAN ? (float)((double)distinct_values(&job->view) / (double)view_count(*space))
                                  : 1;
}

/* The inputs whose gradients one pass gives. Only the first may be broadcast, so that its gradient folds. */
typedef struct {
    int inputs[MAP_INPUTS], count;
} GradientPass;

/* Gives how many there are. */
static inline int find_gradient_passes(const Map *job, const View *space, GradientPass passes[MAP_INPUTS]) {
    int count = 0, whole[MAP_INPUTS], whole_count = 0;
    for (int index = MIN(formula_inputs(job->formula), MAP_INPUTS) - 1; index >= 0; index--)
        if (job->inputs[index].gradient && distinct_values(&job->inputs[index].view) < view_count(*space))
            passes[count++] = (GradientPass){{index}, 1};
        else if (job->inputs[index].gradient)
            whole[whole_count++] = index;
    if (count == 0 && whole_count > 0)
        passes[count++].count = 0;
    for (int index = 0; index < whole_count; index++)
        passes->inputs[passes->count++] = whole[index];
    return count;
}
