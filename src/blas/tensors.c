/* The routines of blas.h that work on rows, channels and images. */
#include "blas.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "blas/running.h"

#include <stdlib.h>
#include <string.h>

/* Stored in this order, without gaps. */
#define PACKED(...) packed((Shape){COUNT_OF(((int[]){__VA_ARGS__})), {__VA_ARGS__}})

/* A negative size makes it empty, as it would end a loop at once. */
static View packed(Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = MAX(shape.sizes[axis], 0);
    return view_of(shape);
}

/* ---- Statistics ---- */

static void map_unless_empty(const Map *job) {
    if (view_count(job->inputs[0].view) > 0)
        RUN(map, job);
}

void mean_cpu(const float *x, int batch, int filters, int spatial, float *mean) {
    map_unless_empty(
        &(Map){MAP_COPY, {{x, PACKED(batch, filters, spatial)}}, mean, PACKED(filters, 1), FOLD_MEAN});
}

void variance_cpu(const float *x, const float *mean, int batch, int filters, int spatial, float *variance) {
    View channels = PACKED(filters, 1);
    map_unless_empty(
        &(Map){MAP_SQR_DIFF, {{x, PACKED(batch, filters, spatial)}, {mean, channels}}, variance, channels});
    scal_cpu(filters, (float)(1 / ((double)batch * spatial - 1)), variance, 1);
}

void normalize_cpu(float *x, const float *mean, const float *variance, int batch, int filters, int spatial) {
    View all = PACKED(batch, filters, spatial), channels = PACKED(filters, 1);
    map_unless_empty(
        &(Map){MAP_STANDARDIZE, {{x, all}, {mean, channels}, {variance, channels}}, x, all, .p = 1e-6F});
}

/* ---- Softmax ---- */

void softmax_cpu(const float *input, unsigned int n, unsigned int batch, int batch_offset,
                 unsigned int groups, int group_offset, int stride, float temp, float *output) {
    if (n > 0 && batch > 0 && groups > 0)
        RUN(softmax, &(Softmax){.blocks = batch,
                                .block_step = batch_offset,
                                .runs = groups,
                                .run_step = group_offset,
                                .length = n,
                                .step = stride,
                                .scale = 1 / temp,
                                .input = input,
                                .output = output});
}

void softmax(const float *input, unsigned int n, float temp, int stride, float *output) {
    softmax_cpu(input, n, 1, 0, 1, 0, stride, temp, output);
}

/* ---- Moving values ---- */

void inter_cpu(int NX, const float *X, int NY, const float *Y, int B, float *OUT) {
    View rows = PACKED(B, NX + NY);
    RUN(copy, &(Copy){X, PACKED(B, NX), OUT, view_narrow(rows, 1, 0, NX, 1)});
    RUN(copy, &(Copy){Y, PACKED(B, NY), OUT, view_narrow(rows, 1, NX, NY, 1)});
}

void deinter_cpu(int NX, float *X, int NY, float *Y, int B, const float *OUT) {
    View rows = PACKED(B, NX + NY);
    if (X)
        RUN(copy, &(Copy){OUT, view_narrow(rows, 1, 0, NX, 1), X, PACKED(B, NX), .accumulate = true});
    if (Y)
        RUN(copy, &(Copy){OUT, view_narrow(rows, 1, NX, NY, 1), Y, PACKED(B, NY), .accumulate = true});
}

void flatten(float *x, int size, int layers, int batch, int forward) {
    int rows = forward ? layers : size, columns = forward ? size : layers;
    View turned = view_move(PACKED(rows, columns), 0, 1);
    size_t count = (size_t)view_count(turned);
    if (count == 0)
        return;
    float *before = allocate(count, sizeof *before);
    for (int sample = 0; sample < batch; sample++, x += count) {
        memcpy(before, x, count * sizeof *x);
        RUN(copy, &(Copy){before, turned, x, PACKED(columns, rows)});
    }
    free(before);
}

void reorg_cpu(const float *x, int w, int h, int c, int batch, int stride, int forward, float *out) {
    if (stride < 1)
        return;
    int channels = c / stride / stride;
    View deep = PACKED(batch, stride, stride, channels, h, w);
    View wide = view_permute(PACKED(batch, channels, h, stride, w, stride), (const int[]){0, 3, 5, 1, 2, 4});
    RUN(copy, &(Copy){x, forward ? deep : wide, out, forward ? wide : deep});
}

static View spaced_pixels(View images, int channels, int height, int width, int step) {
    return view_narrow(view_narrow(view_narrow(images, 1, 0, channels, 1), 2, 0, height, step), 3, 0, width,
                       step);
}

void shortcut_cpu(int batch, int w1, int h1, int c1, const float *add, int w2, int h2, int c2, float *out) {
    View from = PACKED(batch, c1, h1, w1), to = PACKED(batch, c2, h2, w2);
    if (view_count(from) == 0 || view_count(to) == 0)
        return;
    int read_step = MAX(1, w1 / w2), write_step = MAX(1, w2 / w1);
    /* Heights whose ratio is not that of the widths must not lead past either image. */
    int height = (int)MIN(divide_up(h1, read_step), divide_up(h2, write_step));
    RUN(copy, &(Copy){add, spaced_pixels(from, MIN(c1, c2), height, MIN(w1, w2), read_step), out,
                      spaced_pixels(to, MIN(c1, c2), height, MIN(w1, w2), write_step), .accumulate = true});
}
