/* A Matmul as Products, which have one axis of matrices and do not sum along it. */
#include "cuda/operations.h"

typedef struct {
    MatmulAxis axes[MAX_MATMUL_AXES];
    int count;
} Axes;

static bool continues(MatmulAxis outer, MatmulAxis inner) {
    return outer.a == inner.a * inner.size && outer.b == inner.b * inner.size &&
           outer.c == inner.c * inner.size;
}

static Axes merged_axes(const Matmul *job) {
    Axes merged = {};
    for (const MatmulAxis *axis = job->axes; axis < job->axes + job->axis_count; axis++) {
        if (axis->size == 1)
            continue;
        bool joins = merged.count > 0 && continues(merged.axes[merged.count - 1], *axis);
        int64_t outer = joins ? merged.axes[--merged.count].size : 1;
        merged.axes[merged.count++] = (MatmulAxis){outer * axis->size, axis->a, axis->b, axis->c};
    }
    return merged;
}

/* The longest that is not summed. */
static void take_batch_axis(Axes *axes, Product *product) {
    MatmulAxis *longest = nullptr;
    for (MatmulAxis *axis = axes->axes; axis < axes->axes + axes->count; axis++)
        if (axis->c != 0 && (!longest || axis->size > longest->size))
            longest = axis;
    if (!longest)
        return;
    product->count = (int)longest->size;
    product->a_next = longest->a;
    product->b_next = longest->b;
    product->c_next = longest->c;
    longest->size = 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each axis */
static void multiply_along(Device *device, Product product, const MatmulAxis *axes, int count, const float *a,
                           const float *b, float *c) {
    if (count == 0) {
        multiply(device, product, a, b, c);
        return;
    }
    for (int64_t index = 0; index < axes->size; index++) {
        multiply_along(device, product, axes + 1, count - 1, a + index * axes->a, b + index * axes->b,
                       c + index * axes->c);
        product.beta = axes->c == 0 ? 1 : product.beta;
    }
}

void cuda_matmul(Device *device, const Matmul *job) {
    Product product = {
        job->rows,
        job->columns,
        job->depth,
        1,
        .a_step = job->a_step        ? job->a_step
                  : job->transpose_a ? job->rows
                                     : job->depth,
        .b_step = job->b_step        ? job->b_step
                  : job->transpose_b ? job->depth
                                     : job->columns,
        .c_step = job->c_step ? job->c_step : job->columns,
        .transpose_a = job->transpose_a,
        .transpose_b = job->transpose_b,
        .allows_tf32 = device->precision == TYPE_BF16 && !job->exact,
        .alpha = job->alpha,
        .beta = job->beta,
    };
    Axes axes = merged_axes(job);
    take_batch_axis(&axes, &product);
    multiply_along(device, product, axes.axes, axes.count, job->a, job->b, job->c);
}
