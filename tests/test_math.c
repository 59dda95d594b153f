/* What the fixtures cannot show of the element-wise layers: any views, extreme values, random draws,
 * refusals. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "compute/backend.h"

#include <stdlib.h>

/* ---- Maps over random views ---- */

enum { RANK = 4, MOST_POSITIONS = 60000 };

typedef struct {
    View view, repeated;
    int64_t floats;
    float *values, *gradient;
    double *expected;
} Tensor;

/* Stored in any order of axes, at times with gaps, and at times with a size of 1 in place of the space's. */
static Tensor random_tensor(Random *random, Shape space, bool may_broadcast) {
    int order[RANK] = {3, 2, 1, 0};
    if (random_below(random, 3) == 0)
        random_order((Random){random_next(random)}, order, RANK);
    Tensor tensor = {.view.rank = RANK, .floats = 1};
    for (int place = 0; place < RANK; place++) {
        int axis = order[place];
        tensor.view.sizes[axis] = may_broadcast && random_below(random, 3) == 0 ? 1 : space.sizes[axis];
        tensor.view.strides[axis] = tensor.floats += random_below(random, 8) == 0;
        tensor.floats *= tensor.view.sizes[axis];
    }
    tensor.repeated = view_broadcast(tensor.view, space);
    tensor.values = allocate((size_t)tensor.floats, sizeof(float));
    tensor.gradient = allocate((size_t)tensor.floats, sizeof(float));
    tensor.expected = allocate((size_t)tensor.floats, sizeof(double));
    /* Small whole numbers add up exactly, in any order. */
    for (int64_t at = 0; at < tensor.floats; at++) {
        tensor.values[at] = (float)random_below(random, 7) - 3;
        tensor.expected[at] = tensor.gradient[at] = (float)random_below(random, 7) - 3;
    }
    return tensor;
}

static Shape random_space(Random *random) {
    static const int SIZES[] = {1, 2, 3, 7, 16, 33, 100, 700, 2049, 5000};
    Shape space = {RANK};
    do
        for (int axis = 0; axis < RANK; axis++)
            space.sizes[axis] = SIZES[random_below(random, COUNT_OF(SIZES))];
    while (shape_count(space) > MOST_POSITIONS);
    return space;
}

static void start_expected(Tensor *tensor, double value) {
    for (int64_t position = 0; position < view_count(tensor->view); position++)
        tensor->expected[view_offset(tensor->view, position)] = value;
}

/* The output of a * b + c goes in the gradient array of the last tensor, whose values are the output's
 * gradient. */
static void work_out(Tensor tensors[4], Shape space, Fold fold, bool accumulate) {
    for (int index = 0; index < 4 && !accumulate; index++)
        start_expected(&tensors[index], index == 3 && fold == FOLD_MAX ? -INFINITY : 0);
    for (int64_t position = 0; position < shape_count(space); position++) {
        double value[4], *expected[4];
        for (int index = 0; index < 4; index++) {
            int64_t at = view_offset(tensors[index].repeated, position);
            value[index] = tensors[index].values[at];
            expected[index] = &tensors[index].expected[at];
        }
        double result = value[0] * value[1] + value[2];
        *expected[3] = fold == FOLD_MAX ? fmax(*expected[3], result) : *expected[3] + result;
        *expected[0] += value[3] * value[1];
        *expected[1] += value[3] * value[0];
        *expected[2] += value[3];
    }
}

static void map_both_ways(Device *device, const Tensor tensors[4], Fold fold, bool accumulate) {
    Shipment values[4], gradients[4];
    for (int index = 0; index < 4; index++) {
        size_t bytes = (size_t)tensors[index].floats * sizeof(float);
        values[index] = lend(device, tensors[index].values, bytes);
        gradients[index] = lend(device, tensors[index].gradient, bytes);
    }
    Map job = {MAP_MULADD,   .output = gradients[3].device, .view = tensors[3].view,
               .fold = fold, .accumulate = accumulate,      .output_gradient = values[3].device};
    for (int index = 0; index < MAP_INPUTS; index++)
        job.inputs[index] = (MapOperand){values[index].device, tensors[index].view,
                                         .gradient = gradients[index].device, .accumulate = accumulate};
    device->backend->map(device, &job);
    job.fold = FOLD_SUM;
    device->backend->map_backward(device, &job);
    for (int index = 0; index < 4; index++) {
        take_back(device, values[index]);
        take_back(device, gradients[index]);
    }
}

static void check_random_map(Device *device, uint64_t seed) {
    Random random = {seed};
    Shape space = random_space(&random);
    Fold fold = seed % 4 == 0 ? FOLD_MAX : FOLD_SUM;
    bool accumulate = seed % 4 == 1;
    Tensor tensors[4];
    for (int index = 0; index < 4; index++)
        tensors[index] = random_tensor(&random, space, index != (int)(seed / 4 % 4));
    work_out(tensors, space, fold, accumulate);
    map_both_ways(device, tensors, fold, accumulate);
    for (Tensor *tensor = tensors; tensor < tensors + 4; tensor++) {
        for (int64_t at = 0; at < tensor->floats; at++)
            if (tensor->gradient[at] != tensor->expected[at])
                FAIL_TEST("seed %d on %s: tensor %d has %g at %d, and not %g", (int)seed, device->name,
                          (int)(tensor - tensors), tensor->gradient[at], (int)at, tensor->expected[at]);
        free(tensor->values);
        free(tensor->gradient);
        free(tensor->expected);
    }
}

static void maps_agree_with_plain_loops(void **) {
    enum { TRIES = 24 };
    for (int setup = 0; setup < setup_count(); setup++) {
        Device *device = setup_open(setup_at(setup));
        for (int try = 0; try < TRIES; try++)
            check_random_map(device, (uint64_t)setup * TRIES + (uint64_t)try);
        device_close(device);
    }
}

/* ---- Single values ---- */

static float formula_at(Device *device, Formula formula, float a, float b) {
    float result = 0;
    Shipment lent = lend(device, &result, sizeof result);
    device->backend->map(
        device,
        &(Map){formula, {constant_operand(a), constant_operand(b)}, lent.device, .p = -128, .q = 127});
    take_back(device, lent);
    return result;
}

static void extreme_values_come_out_as_in_c(void **) {
    static const struct {
        Formula formula;
        float a, b, expected;
    } cases[] = {
        {MAP_EXP, 0, 0, 1},
        {MAP_EXP, 89, 0, INFINITY},
        {MAP_EXP, -INFINITY, 0, 0},
        {MAP_EXP, NAN, 0, NAN},
        {MAP_LOG, 1, 0, 0},
        {MAP_LOG, 0, 0, -INFINITY},
        {MAP_LOG, -1, 0, NAN},
        {MAP_LOG, INFINITY, 0, INFINITY},
        {MAP_LOG, NAN, 0, NAN},
        {MAP_MAX, NAN, 1, NAN},
        {MAP_MAX, 1, NAN, NAN},
        {MAP_MIN, NAN, 1, NAN},
        {MAP_MIN, 1, NAN, NAN},
        {MAP_CLAMP, NAN, 0, NAN},
        {MAP_FLOOR_DIV, -0.25F, 1, -1},
        {MAP_FLOOR_DIV, 8388607.5F, 1, 8388607},
        {MAP_FLOOR_DIV, -8388609, 1, -8388609},
        {MAP_FLOOR_DIV, 1, 0, INFINITY},
        {MAP_TO_F16, 65519, 0, 65504},
        {MAP_TO_F16, -65520, 0, -INFINITY},
        {MAP_TO_F16, 2049, 0, 2048},
        {MAP_TO_F16, 0x1.8p-24F, 0, 0x1p-23F},
        {MAP_TO_F16, 0x1p-25F, 0, 0},
        {MAP_TO_F16, NAN, 0, NAN},
        {MAP_TO_BF16, 259, 0, 260},
        {MAP_TO_BF16, NAN, 0, NAN},
        {MAP_TO_INTEGER, NAN, 0, 0},
        {MAP_TO_INTEGER, -INFINITY, 0, -128},
    };
    for (int setup = 0; setup < setup_count(); setup++) {
        Device *device = setup_open(setup_at(setup));
        for (int index = 0; index < COUNT_OF(cases); index++) {
            float result = formula_at(device, cases[index].formula, cases[index].a, cases[index].b);
            if (isnan(cases[index].expected) ? !isnan(result) : result != cases[index].expected)
                FAIL_TEST("case %d on %s gives %g, and not %g", index, device->name, result,
                          cases[index].expected);
        }
        device_close(device);
    }
}

static void expect_relative(const char *what, float x, float result, double expected, double tolerance) {
    if (!(fabs(result - expected) <= tolerance * fabs(expected)))
        FAIL_TEST("%s(%.9g) is %.9g, and not %.9g", what, x, result, expected);
}

static void functions_keep_their_digits_over_the_whole_range(void **) {
    enum { POINTS = 2000 };
    for (int setup = 0; setup < setup_count(); setup++) {
        if (setup_at(setup).fused)
            continue;
        Device *device = setup_open(setup_at(setup));
        for (int point = 0; point < POINTS; point++) {
            float x = -87 + 175.7F * (float)point / POINTS, power = expf(x), near_one = 1 + x / 1000;
            expect_relative("exp", x, formula_at(device, MAP_EXP, x, 0), exp((double)x), 1e-6);
            expect_relative("log", power, formula_at(device, MAP_LOG, power, 0), log((double)power), 3e-7);
            expect_relative("log", near_one, formula_at(device, MAP_LOG, near_one, 0), log((double)near_one),
                            3e-7);
            expect_relative("pow", power, formula_at(device, MAP_POW, power, 0.75F), pow(power, 0.75),
                            fabsf(x) < 9 ? 2e-6 : 1e-5);
        }
        device_close(device);
    }
}

/* ---- [random] ---- */

enum { DRAWS = 40003, BINS = 16 };

static Values drawn(const char *keys, Setup setup, Pass pass) {
    char *cfg = format_text("[net]\ninputs=1\n[random] shape=%d %s", DRAWS, keys);
    Trial trial = trial_open("random", cfg, 0, setup, 0);
    trial_plan(&trial, NET_PREDICT, 1);
    net_forward(trial.net, &pass);
    Values values = trial_output(&trial);
    trial_close(&trial);
    free(cfg);
    return values;
}

static double uniform_rank(double x) {
    return (x + 1) / 4;
}

static double normal_rank(double x) {
    return erfc((1 - x) / 3 / M_SQRT2) / 2;
}

/* Pearson's test, that the pairs' ranks fall evenly on a grid. The limit is 5 deviations above the mean. */
static void expect_independent(const float *one, const float *other, double (*rank)(double)) {
    int counts[BINS * BINS] = {};
    for (int at = 0; at < DRAWS - 1; at++) {
        assert_true(rank(one[at]) > 0 && rank(one[at]) < 1 && rank(other[at]) > 0 && rank(other[at]) < 1);
        counts[(int)(rank(one[at]) * BINS) * BINS + (int)(rank(other[at]) * BINS)]++;
    }
    double due = (DRAWS - 1.0) / COUNT_OF(counts), misfit = 0;
    for (int cell = 0; cell < COUNT_OF(counts); cell++)
        misfit += (counts[cell] - due) * (counts[cell] - due) / due;
    assert_in_range(misfit, 0, COUNT_OF(counts) + 5 * sqrt(2.0 * COUNT_OF(counts)));
}

static void check_distribution(const char *keys, double (*rank)(double)) {
    Values first = drawn(keys, setup_at(0), (Pass){.seed = 1}),
           next = drawn(keys, setup_at(0), (Pass){.seed = 1, .index = 1});
    expect_independent(first.items, first.items + 1, rank);
    expect_independent(first.items, next.items, rank);
    for (int setup = 1; setup < setup_count(); setup++) {
        Values again = drawn(keys, setup_at(setup), (Pass){.seed = 1});
        for (int at = 0; at < DRAWS; at++)
            assert_true(fabsf(again.items[at] - first.items[at]) < 1e-4F);
        free(again.items);
    }
    free(first.items);
    free(next.items);
}

static void draws_are_independent_and_follow_from_the_pass(void **) {
    check_distribution("low=-1 high=3", uniform_rank);
    check_distribution("dist=normal mean=1 deviation=3", normal_rank);
}

/* ---- Refusals ---- */

static void check_statistics(Device *device, float *values, int64_t count, const float expected[4]) {
    float found[4] = {};
    size_t workspace_bytes =
        device->backend->histogram_bytes(device, &(Histogram){BINS_STATISTICS, 4, .count = count});
    void *workspace = allocate(workspace_bytes, 1);
    Shipment lent[] = {lend(device, values, (size_t)count * sizeof(float)), lend(device, found, sizeof found),
                       lend(device, workspace, workspace_bytes)};
    device->backend->histogram(device, &(Histogram){BINS_STATISTICS, 4, .values = lent[0].device, count,
                                                    lent[1].device, lent[2].device});
    for (int index = 0; index < COUNT_OF(lent); index++)
        take_back(device, lent[index]);
    for (int index = 0; index < 4; index++)
        assert_true(isnan(expected[index]) ? isnan(found[index]) : found[index] == expected[index]);
    free(workspace);
}

/* Whole numbers add up exactly. The rows are no whole cache lines. */
static void tensors_too_large_for_the_caches_are_summed_exactly(void **) {
    enum { ROWS = 4203, LENGTH = 999, COUNT = ROWS * LENGTH };
    float *values = allocate(COUNT, sizeof(float)), *expected = allocate(COUNT, sizeof(float));
    float *sums = allocate(COUNT, sizeof(float)), statistics[4] = {1, 2};
    Random random = {1};
    for (int at = 0; at < COUNT; at++) {
        values[at] = random_below(&random, 4) ? 1 : 2;
        expected[at] = values[at] + (at % LENGTH ? expected[at - 1] : 0);
        statistics[2] += values[at];
        statistics[3] += values[at] * values[at];
    }
    for (int index = 0; index < setup_count(); index++) {
        if (setup_at(index).fused)
            continue;
        Device *device = setup_open(setup_at(index));
        memset(sums, 0, COUNT * sizeof(float));
        Shipment from = lend(device, values, COUNT * sizeof(float)),
                 to = lend(device, sums, COUNT * sizeof(float));
        device->backend->scan(
            device,
            &(Scan){.from = from.device, .to = to.device, .outer = ROWS, .length = LENGTH, .inner = 1});
        take_back(device, from);
        take_back(device, to);
        assert_int_equal(memcmp((void *)sums, (void *)expected, COUNT * sizeof(float)), 0);
        check_statistics(device, values, COUNT, statistics);
        sums[COUNT / 2] = NAN;
        check_statistics(device, sums, COUNT, (float[]){NAN, NAN, NAN, NAN});
        device_close(device);
    }
    free(values);
    free(expected);
    free(sums);
}

static void bad_keys_are_refused_with_their_cause(void **) {
    static const struct {
        const char *layers, *cause;
    } cases[] = {
        {"[eltwise] from=b", "needs op="},
        {"[eltwise] op=add from=b", "sizes must be equal or 1"},
        {"[eltwise] op=sub from=input,input", "at most 1 layer in from=, and has 2"},
        {"[eltwise] op=muladd from=input", "takes 2 layers"},
        {"[eltwise] op=exp value=2", "value= is only for"},
        {"[eltwise] op=div from=input swap=1", "swap= is only for"},
        {"[eltwise] op=add coefficients=2", "two numbers for add"},
        {"[eltwise] op=clamp min=2 max=1", "min=2 is above max=1"},
        {"[eltwise] op=max min=0", "only for op=clamp"},
        {"[fill] name=c shape=60000,1 [fill] shape=1,60000 [dot] from=c", "past the limit"},
        {"[activation] activation=relu slope=0.2", "only for activation=leaky"},
        {"[bias] axis=0", "would change its size with the batch"},
        {"[lerp] from=input,input weight=0.5", "in from= already"},
        {"[cmul] from=input", "the same even number"},
        {"[reduce] op=sum axes=1,-2", "axis 1 twice"},
        {"[fill] shape=5000,5000 [reduce] op=argmax", "indices are exact only"},
        {"[cumsum] axis=3", "there are 3 axes"},
        {"[pnorm] output=2", "does not divide"},
        {"[sum_group] sizes=2,2", "adds up to 4"},
        {"[sum_group]", "needs either sizes="},
        {"[sum_group] from=b", "a single row"},
        {"[histogram] min=1", "must be below max"},
        {"[histogram] type=logarithmic", "above 0"},
        {"[histogram] type=logarithmic min=1e-30 max=1e30 rate=1.001", "make them wider"},
        {"[histogram] type=bins edges=1,0", "rising order"},
        {"[random] low=2", "above high"},
        {"[quantize] zero_point=3", "needs a scale="},
        {"[dequantize]", "needs scale="},
        {"[cost] pos_weight=2", "only for type=bce"},
        {"[cost] type=cce labels=1 axis=0", "after the batch"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        char *cfg = format_text("[net] shape=4,5\n[input] name=b shape=3\n[route] layers=input\n%s",
                                cases[index].layers);
        for (char *next = strstr(cfg, " ["); next; next = strstr(next, " ["))
            *next = '\n';
        expect_refusal(cfg, NET_PREDICT, 2, LAST_LINE, cases[index].cause);
        free(cfg);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_agree_with_plain_loops),
        cmocka_unit_test(extreme_values_come_out_as_in_c),
        cmocka_unit_test(functions_keep_their_digits_over_the_whole_range),
        cmocka_unit_test(draws_are_independent_and_follow_from_the_pass),
        cmocka_unit_test(tensors_too_large_for_the_caches_are_summed_exactly),
        cmocka_unit_test(bad_keys_are_refused_with_their_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
