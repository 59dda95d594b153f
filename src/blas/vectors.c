/* The element-wise routines of blas.h. */
#include "blas.h"

#include "blas/running.h"

static View spaced(int count, int step) {
    return (View){1, {count}, {step}};
}

static MapOperand vector(const float *values, int count, int step) {
    return (MapOperand){values, spaced(count, step)};
}

static MapOperand dense(const float *values, int count) {
    return vector(values, count, 1);
}

/* With a step of 0, a loop would write one place again and again, where a Map would sum into it. */
static void write_vector(Map *job, float *output, int count, int step) {
    int at_once = step == 0 ? 1 : count;
    job->output = output;
    job->view = spaced(at_once, step);
    for (int done = 0; done < count; done += at_once) {
        for (MapOperand *input = job->inputs; input < job->inputs + MAP_INPUTS; input++) {
            input->view.sizes[0] = at_once;
            input->view.offset = done * input->view.strides[0];
        }
        RUN(map, job);
    }
}

void fill_cpu(int N, float ALPHA, float *X, int INCX) {
    write_vector(&(Map){MAP_COPY, {constant_operand(ALPHA)}}, X, N, INCX);
}

void const_cpu(int N, float ALPHA, float *X, int INCX) {
    fill_cpu(N, ALPHA, X, INCX);
}

void scal_cpu(int N, float ALPHA, float *X, int INCX) {
    write_vector(&(Map){MAP_SCALE, {vector(X, N, INCX)}, .p = ALPHA}, X, N, INCX);
}

void copy_cpu(int N, const float *X, int INCX, float *Y, int INCY) {
    write_vector(&(Map){MAP_COPY, {vector(X, N, INCX)}}, Y, N, INCY);
}

void axpy_cpu(int N, float ALPHA, const float *X, int INCX, float *Y, int INCY) {
    write_vector(&(Map){MAP_WEIGHTED, {vector(X, N, INCX), vector(Y, N, INCY)}, .p = ALPHA, .q = 1}, Y, N,
                 INCY);
}

void mul_cpu(int N, const float *X, int INCX, float *Y, int INCY) {
    write_vector(&(Map){MAP_MUL, {vector(X, N, INCX), vector(Y, N, INCY)}}, Y, N, INCY);
}

void pow_cpu(int N, float ALPHA, const float *X, int INCX, float *Y, int INCY) {
    write_vector(&(Map){power_formula(ALPHA), {vector(X, N, INCX), constant_operand(ALPHA)}}, Y, N, INCY);
}

float dot_cpu(int N, const float *X, int INCX, const float *Y, int INCY) {
    float sum = 0;
    if (N > 0)
        RUN(map, &(Map){MAP_MUL, {vector(X, N, INCX), vector(Y, N, INCY)}, &sum});
    return sum;
}

void mult_add_into_cpu(int N, const float *X, const float *Y, float *Z) {
    write_vector(&(Map){MAP_MULADD, {dense(X, N), dense(Y, N), dense(Z, N)}}, Z, N, 1);
}

void weighted_sum_cpu(const float *a, const float *b, const float *s, int n, float *c) {
    write_vector(&(Map){MAP_LERP, {dense(a, n), dense(b, n), dense(s, n)}}, c, n, 1);
}

void weighted_delta_cpu(const float *a, const float *b, const float *s, float *da, float *db, float *ds,
                        int n, const float *dc) {
    View view = spaced(n, 1);
    if (n > 0)
        RUN(map_backward, &(Map){MAP_LERP,
                                 {{a, view, .gradient = da, .accumulate = true},
                                  {b, view, .gradient = db, .accumulate = true},
                                  {s, view, .gradient = ds, .accumulate = true}},
                                 .view = view,
                                 .output_gradient = dc});
}

/* In blocks, so that the second formula finds the inputs in cache. */
static void score(Formula loss, Formula direction, int n, const float *pred, const float *truth, float *delta,
                  float *error) {
    enum { BLOCK = 16 << 10 };
    for (int64_t first = 0; first < n; first += BLOCK) {
        int count = (int)(n - first < BLOCK ? n - first : BLOCK);
        Map job = {loss, {dense(truth + first, count), dense(pred + first, count)}};
        write_vector(&job, error + first, count, 1);
        job.formula = direction;
        write_vector(&job, delta + first, count, 1);
    }
}

void l2_cpu(int n, const float *pred, const float *truth, float *delta, float *error) {
    score(MAP_SQR_DIFF, MAP_SUB, n, pred, truth, delta, error);
}

void l1_cpu(int n, const float *pred, const float *truth, float *delta, float *error) {
    score(MAP_ABS_DIFF, MAP_SIDE, n, pred, truth, delta, error);
}

void smooth_l1_cpu(int n, const float *pred, const float *truth, float *delta, float *error) {
    score(MAP_SMOOTH, MAP_CAPPED_DIFF, n, pred, truth, delta, error);
}
