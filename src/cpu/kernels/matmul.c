/* Batches of matrix products, cut into tasks for the pool. */
#include "compute/jobs/matmul.h"
#include "cpu/kernels/panels.h"

#include <cblas.h>

typedef struct {
    MatmulAxis axes[MAX_MATMUL_AXES];
    int count;
    int64_t size;
} Batch;

typedef struct {
    const Matmul *job;
    Matrices first;
    Batch results, terms; /* the axes along which c changes, and those that are summed */
    int64_t row_parts, column_parts;
    int tasks;
} Work;

static Matrices moved_along(Matrices product, const Batch *batch, int64_t index) {
    for (const MatmulAxis *axis = batch->axes; axis < batch->axes + batch->count; index /= axis++->size) {
        product.a.data += index % axis->size * axis->a;
        product.b.data += index % axis->size * axis->b;
        product.c += index % axis->size * axis->c;
    }
    return product;
}

/* The microkernel leads on thin products, and with AVX-512 on all. OpenBLAS's serial build has no locks. */
static bool suits_openblas(const Matrices *product) {
    enum { SHORTEST_SIDE = 256 };
    return LANES < 16 && MIN(MIN(product->rows, product->columns), product->depth) >= SHORTEST_SIDE &&
           MAX(product->rows, product->depth) <= INT32_MAX && openblas_get_parallel() != OPENBLAS_SEQUENTIAL;
}

static void multiply_with_openblas(const Matrices *product, float alpha) {
    Strided a = product->a;
    Strided b = product->b;
    cblas_sgemm(CblasRowMajor, a.column == 1 ? CblasNoTrans : CblasTrans,
                b.column == 1 ? CblasNoTrans : CblasTrans, (int)product->rows, (int)product->columns,
                (int)product->depth, alpha, a.data, (int)MAX(a.row, a.column), b.data,
                (int)MAX(b.row, b.column), product->accumulate, product->c, (int)product->c_row);
}

static void compute_part(const Work *work, Matrices product, int64_t part) {
    Range rows = range_part(product.rows, 1, work->row_parts, part / work->column_parts);
    Range columns = range_part(product.columns, LINE_FLOATS, work->column_parts, part % work->column_parts);
    product.rows = rows.count;
    product.columns = columns.count;
    product.a = strided_from(product.a, rows.first, 0);
    product.b = strided_from(product.b, 0, columns.first);
    product.c += rows.first * product.c_row + columns.first;
    float beta = work->job->beta;
    for (int64_t row = 0; beta != 0 && beta != 1 && row < rows.count; row++)
        for (int64_t column = 0; column < columns.count; column++)
            product.c[row * product.c_row + column] *= beta;
    for (int64_t term = 0; term < work->terms.size; term++) {
        Matrices moved = moved_along(product, &work->terms, term);
        moved.accumulate = beta != 0 || term > 0;
        if (suits_openblas(&moved))
            multiply_with_openblas(&moved, work->job->alpha);
        else
            multiply_matrices(&moved, work->job->alpha);
    }
}

static void matmul_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    Lookahead ahead = {};
    int64_t parts = work->row_parts * work->column_parts;
    Range pieces = range_part(work->results.size * parts, 1, work->tasks, task);
    for (int64_t piece = pieces.first; piece < range_end(pieces); piece++) {
        Matrices product = moved_along(work->first, &work->results, piece / parts);
        product.ahead = &ahead;
        compute_part(work, product, piece % parts);
    }
}

static Strided operand(const float *data, int rows, int columns, ptrdiff_t step, bool transposed) {
    return transposed ? (Strided){data, 1, step ? step : rows} : (Strided){data, step ? step : columns, 1};
}

/* An axis that only continues the rows or the depth makes the matrices larger, which saves packing. */
static void add_axis(Work *work, MatmulAxis axis) {
    Matrices *first = &work->first;
    if (axis.size == 1)
        return;
    if (axis.b == 0 && axis.a == first->rows * first->a.row && axis.c == first->rows * first->c_row) {
        first->rows *= axis.size;
    } else if (axis.c == 0 && axis.a == first->depth * first->a.column &&
               axis.b == first->depth * first->b.row) {
        first->depth *= axis.size;
    } else {
        Batch *batch = axis.c ? &work->results : &work->terms;
        batch->axes[batch->count++] = axis;
        batch->size *= axis.size;
    }
}

static void swap_operands(Batch *batch) {
    for (MatmulAxis *axis = batch->axes; axis < batch->axes + batch->count; axis++)
        *axis = (MatmulAxis){axis->size, axis->b, axis->a, axis->c};
}

/* A single column would fill one lane of each vector. As a row, it is the same memory. */
static void turn_into_row(Work *work) {
    Matrices old = work->first;
    work->first = (Matrices){1,     old.rows, old.depth, strided_transposed(old.b), strided_transposed(old.a),
                             old.c, old.rows};
    swap_operands(&work->results);
    swap_operands(&work->terms);
}

/* Cuts each result into the grid whose parts have the least to multiply, read and pack. */
static void choose_parts(Work *work, int64_t parts) {
    const Matrices *first = &work->first;
    int64_t lines = divide_up(first->columns, LINE_FLOATS), least = INT64_MAX;
    for (int64_t across = 1; across <= MIN(parts, lines); across++) {
        int64_t down = MIN(parts / across, first->rows);
        int64_t cost = (divide_up(first->rows, down) + 16) * (divide_up(lines, across) + 1);
        if (cost < least) {
            least = cost;
            work->row_parts = down;
            work->column_parts = across;
        }
    }
}

void PRIMITIVE(matmul)(Device *device, const Matmul *job) {
    Work work = {
        .job = job,
        .first = {job->rows, job->columns, job->depth,
                  operand(job->a, job->rows, job->depth, job->a_step, job->transpose_a),
                  operand(job->b, job->depth, job->columns, job->b_step, job->transpose_b), job->c,
                  job->c_step ? job->c_step : job->columns},
        .results.size = 1,
        .terms.size = 1,
    };
    for (int axis = job->axis_count - 1; axis >= 0; axis--)
        add_axis(&work, job->axes[axis]);
    if (work.first.columns == 1 && work.first.c_row == 1)
        turn_into_row(&work);

    const Matrices *first = &work.first;
    int64_t results = work.results.size;
    double effort = (double)results * (double)work.terms.size * (double)first->depth *
                    (double)first->columns * (1 + (double)first->rows / 16);
    int tasks = task_count(device, (int64_t)MIN(effort, 1e18), INT32_MAX);
    int threads = MIN(tasks, pool_threads(device->pool));
    choose_parts(&work, results % threads == 0 || results > 8 * threads ? 1 : threads);
    work.tasks = (int)MIN(tasks, results * work.row_parts * work.column_parts);
    pool_run(device->pool, work.tasks, matmul_task, &work);
}
