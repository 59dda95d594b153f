/* Plain matrix products, cut into tasks for the pool. */
#include "compute/jobs/matmul.h"
#include "cpu/kernels/product.h"

#include <cblas.h>

typedef struct {
    const Matmul *job;
    int tasks;
} Work;

static void blas_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Matmul *job = work->job;
    Range rows = range_part(job->rows, 8, work->tasks, task);
    cblas_sgemm(CblasRowMajor, job->transpose_a ? CblasTrans : CblasNoTrans,
                job->transpose_b ? CblasTrans : CblasNoTrans, (int)rows.count, job->columns, job->depth,
                job->alpha, job->a + rows.first * (job->transpose_a ? 1 : job->depth),
                job->transpose_a ? job->rows : job->depth, job->b,
                job->transpose_b ? job->depth : job->columns, job->beta, job->c + rows.first * job->columns,
                job->columns);
}

void PRIMITIVE(matmul)(Device *device, const Matmul *job) {
    int64_t effort = (int64_t)job->rows * job->columns * job->depth / 8;
    Work work = {job, task_count(device, effort, MIN(divide_up(job->rows, 8), pool_threads(device->pool)))};
    pool_run(device->pool, work.tasks, blas_task, &work);
}
