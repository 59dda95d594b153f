/* Each routine of blas.h against plain loops, on every instruction set. Whole arrays are compared, gaps and
 * all. */
#include "support/testing.h"

#include "blas.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "blas/running.h"
#include "cpu/cpu.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ARRAYS = 7, ROOM = 40000 };
static const int COUNTS[] = {0, 1, 15, 16, 37, 2048, 4101};
static const int STEPS[] = {1, 2, 3, -1, 0};

/* A routine works on `got`, and the loop that judges it on `due`. Pointers start in the middle. */
static float got[ARRAYS][2 * ROOM], due[ARRAYS][2 * ROOM];
#define GOT(array) (got[array] + ROOM)
#define DUE(array) (due[array] + ROOM)

static struct {
    int arrays, reach;
} in_use;

static void start(int arrays, int reach, float low, float high) {
    Random random = {(uint64_t)reach};
    in_use.arrays = arrays;
    in_use.reach = reach + 32;
    assert_true(in_use.reach <= ROOM);
    for (int array = 0; array < arrays; array++)
        for (int at = -in_use.reach; at < in_use.reach; at++)
            GOT(array)[at] = DUE(array)[at] = random_uniform(&random, low, high);
}

static bool is_close(double value, double expected) {
    return value == expected || fabs(value - expected) <= 1e-5 * (1 + fabs(expected)) ||
           (isnan(value) && isnan(expected));
}

static void compare(const char *routine) {
    for (int array = 0; array < in_use.arrays; array++)
        for (int at = -in_use.reach; at < in_use.reach; at++)
            if (!is_close(GOT(array)[at], DUE(array)[at]) || isinf(GOT(array)[at]) != isinf(DUE(array)[at]))
                FAIL_TEST("%s on %s: array %d has %g at %d, and not %g", routine, blas_device()->name, array,
                          GOT(array)[at], at, DUE(array)[at]);
}

static void check_strided(int n, int incx, int incy) {
    float *x = DUE(0), *y = DUE(1);
    start(2, 3 * n, 0.5F, 1.5F);
    double sum = 0;
    for (int i = 0; i < n; i++)
        sum += (double)x[i * incx] * y[i * incy];
    assert_true(is_close(dot_cpu(n, GOT(0), incx, GOT(1), incy), sum));
    axpy_cpu(n, -0.3F, GOT(0), incx, GOT(1), incy);
    for (int i = 0; i < n; i++)
        y[i * incy] += -0.3F * x[i * incx];
    compare("axpy_cpu");
    mul_cpu(n, GOT(0), incx, GOT(1), incy);
    for (int i = 0; i < n; i++)
        y[i * incy] *= x[i * incx];
    compare("mul_cpu");
    pow_cpu(n, -1.7F, GOT(0), incx, GOT(1), incy);
    for (int i = 0; i < n; i++)
        y[i * incy] = powf(x[i * incx], -1.7F);
    compare("pow_cpu");
    copy_cpu(n, GOT(0), incx, GOT(1), incy);
    for (int i = 0; i < n; i++)
        y[i * incy] = x[i * incx];
    compare("copy_cpu");
    scal_cpu(n, 0.9F, GOT(0), incx);
    for (int i = 0; i < n; i++)
        x[i * incx] *= 0.9F;
    compare("scal_cpu");
    fill_cpu(n, 3, GOT(0), incx);
    const_cpu(n, -2, GOT(1), incy);
    for (int i = 0; i < n; i++) {
        x[i * incx] = 3;
        y[i * incy] = -2;
    }
    compare("fill_cpu and const_cpu");
}

static void vectors_take_any_steps(void **) {
    for (int count = 0; count < COUNT_OF(COUNTS); count++)
        for (int x = 0; x < COUNT_OF(STEPS); x++)
            for (int y = 0; y < COUNT_OF(STEPS); y++)
                if (COUNTS[count] < 100 || (STEPS[x] != 0 && STEPS[y] != 0))
                    check_strided(COUNTS[count], STEPS[x], STEPS[y]);
}

static void powers_follow_the_c_library(void **) {
    static const float BASES[] = {0, 1, -1, 2, -2, 0.1F, -7.5F, 1e-20F, 3e20F, INFINITY, NAN};
    static const float EXPONENTS[] = {0, 1, 2, 3, 4, -1, -2, 0.5F, -0.5F, 1.5F};
    for (int exponent = 0; exponent < COUNT_OF(EXPONENTS); exponent++) {
        start(1, COUNT_OF(BASES), 0, 1);
        pow_cpu(COUNT_OF(BASES), EXPONENTS[exponent], BASES, 1, GOT(0), 1);
        for (int i = 0; i < COUNT_OF(BASES); i++)
            DUE(0)[i] = powf(BASES[i], EXPONENTS[exponent]);
        compare("pow_cpu");
    }
}

static void check_mixing(int n) {
    float *a = DUE(0), *b = DUE(1), *s = DUE(2), *c = DUE(3);
    start(7, n, -1, 1);
    mult_add_into_cpu(n, GOT(0), GOT(1), GOT(2));
    for (int i = 0; i < n; i++)
        s[i] += a[i] * b[i];
    compare("mult_add_into_cpu");
    weighted_sum_cpu(GOT(0), GOT(1), GOT(2), n, GOT(3));
    weighted_sum_cpu(GOT(0), nullptr, GOT(2), n, GOT(4));
    for (int i = 0; i < n; i++) {
        c[i] = s[i] * a[i] + (1 - s[i]) * b[i];
        DUE(4)[i] = s[i] * a[i];
    }
    compare("weighted_sum_cpu");
    weighted_delta_cpu(GOT(0), GOT(1), GOT(2), GOT(4), GOT(5), GOT(6), n, GOT(3));
    weighted_delta_cpu(GOT(0), GOT(1), GOT(2), nullptr, nullptr, GOT(6), n, GOT(3));
    for (int i = 0; i < n; i++) {
        DUE(4)[i] += c[i] * s[i];
        DUE(5)[i] += c[i] * (1 - s[i]);
        DUE(6)[i] += 2 * c[i] * (a[i] - b[i]);
    }
    compare("weighted_delta_cpu");
}

static void mixing_and_its_gradients(void **) {
    for (int count = 0; count < COUNT_OF(COUNTS); count++)
        check_mixing(COUNTS[count]);
}

static void losses_give_errors_and_deltas(void **) {
    enum { N = 35001 };
    float *delta = DUE(2), *error = DUE(3);
    start(4, N, -1.5F, 1.5F);
    GOT(0)[5] = DUE(0)[5] = DUE(1)[5];
    l2_cpu(N, GOT(0), GOT(1), GOT(2), GOT(3));
    for (int i = 0; i < N; i++) {
        delta[i] = DUE(1)[i] - DUE(0)[i];
        error[i] = delta[i] * delta[i];
    }
    compare("l2_cpu");
    smooth_l1_cpu(N, GOT(0), GOT(1), GOT(2), GOT(3));
    for (int i = 0; i < N; i++)
        if (fabsf(delta[i]) >= 1) {
            error[i] = 2 * fabsf(delta[i]) - 1;
            delta[i] = copysignf(1, delta[i]);
        }
    compare("smooth_l1_cpu");
    l1_cpu(N, GOT(0), GOT(1), GOT(2), GOT(3));
    for (int i = 0; i < N; i++) {
        error[i] = fabsf(DUE(1)[i] - DUE(0)[i]);
        delta[i] = delta[i] > 0 ? 1 : -1;
    }
    compare("l1_cpu");
}

static void check_statistics(int batch, int filters, int spatial) {
    float *x = DUE(0), *mean = DUE(1), *variance = DUE(2);
    int samples = batch * spatial;
    start(3, samples * filters, -1, 3);
    mean_cpu(GOT(0), batch, filters, spatial, GOT(1));
    variance_cpu(GOT(0), GOT(1), batch, filters, spatial, GOT(2));
    normalize_cpu(GOT(0), GOT(1), GOT(2), batch, filters, spatial);
    for (int filter = 0; filter < filters; filter++) {
        double sum = 0, squares = 0;
        for (int i = 0; i < samples; i++) {
            double value = x[(i / spatial * filters + filter) * spatial + i % spatial];
            sum += value;
            squares += value * value;
        }
        mean[filter] = (float)(sum / samples);
        variance[filter] = (float)((squares - sum * sum / samples) / (samples - 1));
    }
    for (int i = 0; i < samples * filters; i++)
        x[i] = (x[i] - mean[i / spatial % filters]) / (sqrtf(variance[i / spatial % filters]) + 1e-6F);
    compare("mean_cpu, variance_cpu and normalize_cpu");
}

static void channels_are_normalized(void **) {
    check_statistics(3, 5, 49);
    check_statistics(9, 37, 1);
    check_statistics(1, 1, 5);
    check_statistics(2, 3, 2500);
    float tiny = 3e-6F;
    normalize_cpu(&tiny, &(float){}, &(float){4e-12F}, 1, 1, 1);
    assert_true(is_close(tiny, 1));
}

static void expect_softmax(int offset, int n, int stride, float temperature) {
    double total = 0;
    for (int i = 0; i < n; i++)
        total += exp((double)DUE(0)[offset + i * stride] / temperature);
    for (int i = 0; i < n; i++)
        DUE(1)[offset + i * stride] = (float)(exp((double)DUE(0)[offset + i * stride] / temperature) / total);
}

static void softmax_takes_any_layout(void **) {
    static const struct {
        int n, batch, batch_offset, groups, group_offset, stride;
    } layouts[] = {{37, 3, 80, 2, 37, 1}, {5, 2, 120, 21, 1, 21}, {7, 2, 100, 3, 30, 4},
                   {1, 3, 1, 1, 0, 1},    {0, 1, 0, 1, 0, 1},     {9, 2, 20, 1, 0, -2}};
    for (int index = 0; index < COUNT_OF(layouts); index++) {
        int n = layouts[index].n, stride = layouts[index].stride;
        start(2, 300, 197, 203);
        softmax(GOT(0), (unsigned)n, 2, stride, GOT(1));
        expect_softmax(0, n, stride, 2);
        compare("softmax");
        softmax_cpu(GOT(0), (unsigned)n, (unsigned)layouts[index].batch, layouts[index].batch_offset,
                    (unsigned)layouts[index].groups, layouts[index].group_offset, stride, 0.5F, GOT(1));
        for (int sample = 0; sample < layouts[index].batch; sample++)
            for (int group = 0; group < layouts[index].groups; group++)
                expect_softmax(sample * layouts[index].batch_offset + group * layouts[index].group_offset, n,
                               stride, 0.5F);
        compare("softmax_cpu");
    }
}

static void rows_are_joined_and_parted(void **) {
    enum { NX = 19, NY = 3, ROWS = 4, LENGTH = NX + NY };
    start(3, ROWS * LENGTH, -1, 1);
    deinter_cpu(NX, GOT(0), NY, GOT(1), ROWS, GOT(2));
    deinter_cpu(NX, nullptr, NY, GOT(1), ROWS, GOT(2));
    deinter_cpu(NX, GOT(0), NY, nullptr, ROWS, GOT(2));
    inter_cpu(NX, GOT(0), NY, GOT(1), ROWS, GOT(2));
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < LENGTH; i++) {
            float *part = i < NX ? &DUE(0)[row * NX + i] : &DUE(1)[row * NY + i - NX];
            DUE(2)[row * LENGTH + i] = *part += 2 * DUE(2)[row * LENGTH + i];
        }
    compare("deinter_cpu and inter_cpu");
}

static void flatten_transposes_each_sample(void **) {
    enum { SIZE = 35, LAYERS = 18, SAMPLE = SIZE * LAYERS };
    start(2, 2 * SAMPLE, -1, 1);
    for (int i = 0; i < 2 * SAMPLE; i++) {
        int turned = i / SAMPLE * SAMPLE + i % SIZE * LAYERS + i % SAMPLE / SIZE;
        DUE(0)[turned] = GOT(0)[i];
        DUE(1)[i] = GOT(1)[turned];
    }
    flatten(GOT(0), SIZE, LAYERS, 2, 1);
    flatten(GOT(1), SIZE, LAYERS, 2, 0);
    compare("flatten");
}

static void reorg_trades_depth_for_space(void **) {
    enum { W = 5, H = 3, S = 3, SHALLOW = 2, C = SHALLOW * S * S, SAMPLE = C * H * W };
    start(3, 2 * SAMPLE, -1, 1);
    reorg_cpu(GOT(0), W, H, C, 2, S, 1, GOT(1));
    reorg_cpu(GOT(0), W, H, C, 2, S, 0, GOT(2));
    for (int deep = 0; deep < 2 * SAMPLE; deep++) {
        int channel = deep % SAMPLE / (H * W), cell = channel / SHALLOW;
        int y = deep / W % H * S + cell / S, x = deep % W * S + cell % S;
        int wide = deep / SAMPLE * SAMPLE + (channel % SHALLOW * H * S + y) * W * S + x;
        DUE(1)[wide] = DUE(0)[deep];
        DUE(2)[deep] = DUE(0)[wide];
    }
    compare("reorg_cpu");
}

static void check_shortcut(int w1, int h1, int c1, int w2, int h2, int c2) {
    int read = MAX(1, w1 / w2), write = MAX(1, w2 / w1);
    start(2, 2 * MAX(w1 * h1 * c1, w2 * h2 * c2), -1, 1);
    shortcut_cpu(2, w1, h1, c1, GOT(0), w2, h2, c2, GOT(1));
    for (int sample = 0; sample < 2; sample++)
        for (int k = 0; k < MIN(c1, c2); k++)
            for (int j = 0; j < MIN(h1, h2); j++)
                for (int i = 0; i < MIN(w1, w2); i++)
                    DUE(1)
    [((sample * c2 + k) * h2 + j * write) * w2 + i * write] +=
        DUE(0)[((sample * c1 + k) * h1 + j * read) * w1 + i * read];
    compare("shortcut_cpu");
}

static void shortcut_fits_one_image_to_another(void **) {
    check_shortcut(7, 5, 3, 7, 5, 4);
    check_shortcut(14, 10, 5, 7, 5, 2);
    check_shortcut(3, 2, 4, 9, 6, 4);
    check_shortcut(7, 7, 2, 3, 3, 2);
    check_shortcut(3, 3, 2, 7, 7, 2);
}

/* Results of this size are written past the caches. */
static void huge_vectors_are_written_whole(void **) {
    enum { N = (8 << 20) + 21 };
    Pages pages = {};
    Error error;
    assert_succeeds(pages_reserve(&pages, (N + 2) * sizeof(float), "the test", &error), error);
    float *values = pages.data;
    fill_cpu(N, 2, values, 1);
    fill_cpu(N - 2, 3, values + 1, 1);
    int64_t threes = 0;
    for (int i = 0; i < N; i++)
        threes += values[i] == 3;
    assert_true(threes == N - 2 && values[0] == 2 && values[N - 1] == 2 && values[N] == 0);
    pages_release(&pages);
}

enum { THREADS = 4, TURNS = 200, LENGTH = 5001 };

static void *count_up(void *values) {
    for (int turn = 0; turn < TURNS; turn++)
        axpy_cpu(LENGTH, 2, &(float){0.5F}, 0, values, 1);
    return nullptr;
}

/* It runs first, so that the threads also race to the first use. */
static void threads_may_call_at_once(void **) {
    pthread_t threads[THREADS];
    start(THREADS, LENGTH, 0, 0);
    for (int thread = 0; thread < THREADS; thread++)
        assert_int_equal(pthread_create(&threads[thread], nullptr, count_up, GOT(thread)), 0);
    for (int thread = 0; thread < THREADS; thread++) {
        pthread_join(threads[thread], nullptr);
        for (int i = 0; i < LENGTH; i++)
            DUE(thread)[i] = TURNS;
    }
    compare("axpy_cpu");
    assert_string_equal(blas_device()->name, getenv("NNC_ISA"));
}

/* A process chooses its instruction set once, so each gets one of its own. */
int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_may_call_at_once),
        cmocka_unit_test(vectors_take_any_steps),
        cmocka_unit_test(powers_follow_the_c_library),
        cmocka_unit_test(mixing_and_its_gradients),
        cmocka_unit_test(losses_give_errors_and_deltas),
        cmocka_unit_test(channels_are_normalized),
        cmocka_unit_test(softmax_takes_any_layout),
        cmocka_unit_test(rows_are_joined_and_parted),
        cmocka_unit_test(flatten_transposes_each_sample),
        cmocka_unit_test(reorg_trades_depth_for_space),
        cmocka_unit_test(shortcut_fits_one_image_to_another),
        cmocka_unit_test(huge_vectors_are_written_whole),
    };
    int failed = 0;
    for (const char *const *name = cpu_instruction_sets(); *name; name++) {
        if (fork() == 0) {
            setenv("NNC_ISA", *name, 1);
            return cmocka_run_group_tests(tests, nullptr, nullptr);
        }
        int status = 1;
        wait(&status);
        failed |= status != 0;
    }
    return failed;
}
