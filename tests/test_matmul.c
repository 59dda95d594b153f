/* The matmul primitive against three plain loops, on seeded shapes that reach each of its paths. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "base/random.h"
#include "compute/backend.h"

#include <stdlib.h>

enum { TRIALS = 120, MOST_PRODUCTS = 400000 };

static int random_size(Random *random) {
    static const int sizes[] = {1, 1, 2, 5, 6, 7, 16, 31, 48, 64, 67, 140, 275};
    return sizes[random_below(random, COUNT_OF(sizes))];
}

/* Rows and matrices may have gaps, and each of the three may be the same matrix throughout the batch. */
static Matmul random_job(Random *random, bool large) {
    Matmul job = {.rows = 257, .columns = 263, .depth = 259, .axis_count = 1};
    while (!large && job.rows * job.columns * job.depth > MOST_PRODUCTS) {
        job.rows = random_size(random);
        job.columns = random_size(random);
        job.depth = random_size(random);
    }
    job.transpose_a = random_below(random, 2);
    job.transpose_b = random_below(random, 2);
    job.alpha = random_below(random, 3) ? 1 : -0.75F;
    job.beta = (float)random_below(random, 3) / 2;
    int gap = 3 * (int)random_below(random, 2);
    job.a_step = gap + (job.transpose_a ? job.rows : job.depth);
    job.b_step = gap + (job.transpose_b ? job.depth : job.columns);
    job.c_step = gap + job.columns;
    int64_t repeated = random_below(random, 4);
    job.axes[0] = (MatmulAxis){1 + random_below(random, 3),
                               (repeated != 0) * job.a_step * (job.transpose_a ? job.depth : job.rows),
                               (repeated != 1) * job.b_step * (job.transpose_b ? job.columns : job.depth),
                               (repeated != 2) * job.c_step * job.rows};
    return job;
}

static double dot_product(const Matmul *job, int64_t matrix, int64_t row, int64_t column) {
    const float *a = job->a + matrix * job->axes[0].a, *b = job->b + matrix * job->axes[0].b;
    double sum = 0;
    for (int64_t at = 0; at < job->depth; at++)
        sum += (double)a[job->transpose_a ? at * job->a_step + row : row * job->a_step + at] *
               b[job->transpose_b ? column * job->b_step + at : at * job->b_step + column];
    return sum;
}

static void multiply_plainly(const Matmul *job, float *c) {
    for (int64_t matrix = 0; matrix < job->axes[0].size; matrix++)
        for (int64_t row = 0; row < job->rows; row++)
            for (int64_t column = 0; column < job->columns; column++) {
                float *value = c + matrix * job->axes[0].c + row * job->c_step + column;
                *value *= matrix == 0 || job->axes[0].c ? job->beta : 1;
                *value += (float)(job->alpha * dot_product(job, matrix, row, column));
            }
}

static Values operand(const char *name, const Matmul *job, ptrdiff_t matrix_step, int rows, ptrdiff_t step) {
    return seeded_values(1, name, (job->axes[0].size - 1) * matrix_step + rows * step);
}

static void multiply_on(Device *device, Matmul job, const Values operands[3]) {
    Shipment lent[3];
    for (int index = 0; index < 3; index++)
        lent[index] = lend(device, operands[index].items, (size_t)operands[index].count * sizeof(float));
    job.a = lent[0].device;
    job.b = lent[1].device;
    job.c = lent[2].device;
    device->backend->matmul(device, &job);
    for (int index = 0; index < 3; index++)
        take_back(device, lent[index]);
}

static void check_job(Device *device, Matmul job, int trial) {
    Values a = operand("a", &job, job.axes[0].a, job.transpose_a ? job.depth : job.rows, job.a_step);
    Values b = operand("b", &job, job.axes[0].b, job.transpose_b ? job.columns : job.depth, job.b_step);
    Values c = operand("c", &job, job.axes[0].c, job.rows, job.c_step);
    Values expected = values_copy(c.items, c.count);
    job.a = a.items;
    job.b = b.items;
    multiply_plainly(&job, expected.items);
    multiply_on(device, job, (Values[]){a, b, c});
    for (int64_t i = 0; i < c.count; i++) /* the gaps too, which must not change */
        if (!(fabsf(c.items[i] - expected.items[i]) < 2e-4F))
            FAIL_TEST("%s, trial %d (%d x %d x %d): c[%ld] is %g, not %g", device->name, trial, job.rows,
                      job.columns, job.depth, i, c.items[i], expected.items[i]);
    free(a.items);
    free(b.items);
    free(c.items);
    free(expected.items);
}

static void products_match_plain_loops(void **) {
    Random random = {1};
    for (int index = 0; index < setup_count(); index++) {
        Device *device = setup_open(setup_at(index));
        bool reaches_openblas = setup_at(index).threads == 1 && strcmp(device->name, "avx512") != 0;
        for (int trial = 0; trial < TRIALS; trial++)
            check_job(device, random_job(&random, trial == 0 && reaches_openblas), trial);
        device_close(device);
    }
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(products_match_plain_loops)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
