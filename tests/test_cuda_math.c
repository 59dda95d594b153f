/* CUDA's softmax, maps and norms against the CPU's, at sizes that take wide loads, whole blocks and shares.
 */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "base/random.h"
#include "compute/backend.h"

#include <stdio.h>

enum { MOST_BUFFERS = 12 };

/* One back end's run of a case. Both make the same buffers in the same order. */
typedef struct {
    Device *device;
    Random random;
    Mirror buffers[MOST_BUFFERS];
    bool compared[MOST_BUFFERS];
    int count;
} Side;

typedef void Case(Side *side, const void *settings);

static Mirror *add_buffer(Side *side, size_t bytes, bool compared) {
    assert_true(side->count < MOST_BUFFERS);
    side->compared[side->count] = compared;
    Mirror *buffer = &side->buffers[side->count++];
    Error error;
    assert_succeeds(mirror_reserve(side->device, buffer, MEMORY_HOST, bytes, "a test", &error), error);
    return buffer;
}

static void *scratch(Side *side, size_t bytes) {
    return add_buffer(side, bytes, false)->device.data;
}

/* Multiples of `step`, from `low` on. */
static float *numbers(Side *side, int64_t count, float low, float step, int choices) {
    Mirror *buffer = add_buffer(side, sizeof(float) * (size_t)count, true);
    for (int64_t at = 0; at < count; at++)
        ((float *)buffer->host.data)[at] = low + step * (float)random_below(&side->random, choices);
    device_send(side->device, mirror_whole(buffer));
    return buffer->device.data;
}

static float *noise(Side *side, int64_t count) {
    return numbers(side, count, -2, 0x1p-8F, 1024);
}

/* Changes some values of the newest buffer. */
static void plant(Side *side, Range places, float value) {
    Mirror *buffer = &side->buffers[side->count - 1];
    Error error;
    assert_succeeds(device_wait(side->device, &error), error);
    for (int64_t at = places.first; at < range_end(places); at++)
        ((float *)buffer->host.data)[at] = value;
    device_send(side->device, mirror_whole(buffer));
}

static void run_side(Side *side, Case *run, const void *settings) {
    run(side, settings);
    for (int index = 0; index < side->count; index++)
        device_fetch(side->device, mirror_whole(&side->buffers[index]));
    Error error;
    assert_succeeds(device_wait(side->device, &error), error);
}

/* The tolerance is a share of the largest finite value. */
static void expect_close(const char *label, int index, const Mirror *cpu, const Mirror *cuda) {
    const float *expected = cpu->host.data, *found = cuda->host.data;
    size_t count = cpu->bytes / sizeof(float);
    float largest = 0;
    for (size_t at = 0; at < count; at++)
        largest = isfinite(expected[at]) ? fmaxf(largest, fabsf(expected[at])) : largest;
    for (size_t at = 0; at < count; at++)
        if (!(fabsf(found[at] - expected[at]) <= 5e-5F * largest) && found[at] != expected[at] &&
            !(isnan(found[at]) && isnan(expected[at])))
            FAIL_TEST("%s: buffer %d has %.9g at %zu, and not %.9g", label, index, found[at], at,
                      expected[at]);
}

static void expect_agreement(const char *name, int number, Case *run, const void *settings) {
    Side cuda = {setup_open(cuda_setup()), {(uint64_t)number}};
    Side cpu = {setup_open((Setup){"generic", 1}), {(uint64_t)number}};
    run_side(&cpu, run, settings);
    run_side(&cuda, run, settings);
    char label[64];
    snprintf(label, sizeof label, "%s %d", name, number);
    for (int index = 0; index < cpu.count; index++) {
        if (cpu.compared[index])
            expect_close(label, index, &cpu.buffers[index], &cuda.buffers[index]);
        mirror_release(cpu.device, &cpu.buffers[index]);
        mirror_release(cuda.device, &cuda.buffers[index]);
    }
    device_close(cpu.device);
    device_close(cuda.device);
}

/* ---- Softmax ---- */

typedef enum { NO_TARGETS, DISTRIBUTIONS, INDICES, TARGET_KINDS } TargetKind;

typedef struct {
    Softmax job;
    TargetKind targets;
} SoftmaxCase;

static void run_softmax(Side *side, const void *settings) {
    const SoftmaxCase *given = settings;
    Softmax job = given->job;
    int64_t runs = job.blocks * job.runs, count = runs * job.length;
    job.input = numbers(side, count, 200, 0x1p-5F, 400);
    job.output = noise(side, count);
    job.indices = given->targets == INDICES;
    if (given->targets == NO_TARGETS)
        job.output_gradient = noise(side, count);
    else /* some indices are outside the run, at either end */
        job.targets =
            job.indices ? numbers(side, runs, -1, 1, (int)job.length + 2) : numbers(side, count, 0, 0.25F, 4);
    job.run_losses = scratch(side, sizeof(float) * (size_t)runs);
    job.losses = noise(side, job.samples);
    side->device->backend->softmax(side->device, &job);
    job.input_gradient = noise(side, count);
    side->device->backend->softmax_backward(side->device, &job);
}

static void softmax_agrees(void **) {
    static const struct {
        int samples, outer, length, step;
    } shapes[] = {{300, 300, 2, 1},  {7, 7, 10, 1},   {5, 15, 300, 1}, {3, 3, 1000, 1},
                  {2, 2, 100000, 1}, {2, 1400, 3, 1}, {2, 2, 2, 700},  {3, 3, 21, 50},
                  {1, 1, 5000, 3},   {2, 4, 300, 33}, {4, 4, 1, 1},    {2, 2, 70, 130}};
    for (int number = 0; number < COUNT_OF(shapes) * TARGET_KINDS; number++) {
        int row = number / TARGET_KINDS, outer = shapes[row].outer, length = shapes[row].length,
            step = shapes[row].step;
        Softmax job = {.blocks = step == 1 ? 1 : outer,
                       .runs = step == 1 ? outer : step,
                       .length = length,
                       .block_step = (int64_t)length * step,
                       .run_step = step == 1 ? length : 1,
                       .step = step,
                       .scale = 0.75F,
                       .logarithm = number % 2,
                       .smoothing = row % 2 ? 0.1F : 0,
                       .run_weight = 0.5F,
                       .samples = shapes[row].samples,
                       .loss_scale = 3};
        expect_agreement("softmax", number, run_softmax, &(SoftmaxCase){job, number % TARGET_KINDS});
    }
}

/* ---- Maps ---- */

static int64_t floats_under(View view) {
    return view_offset(view, view_count(view) - 1) + 1;
}

#define COUNT_ONE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum { SLOPED_COUNT = 0 SLOPED_FORMULAS(COUNT_ONE), ACTIVATION_COUNT = 0 ACTIVATIONS(COUNT_ONE) };

/* A product of many stays finite if they are only signs. */
static float *operand_numbers(Side *side, View view, Fold fold) {
    return fold == FOLD_PRODUCT ? numbers(side, floats_under(view), -1, 2, 2)
                                : noise(side, floats_under(view));
}

static void run_map(Side *side, const void *settings) {
    Map job = *(const Map *)settings;
    bool has_slopes =
        ((int)job.formula < SLOPED_COUNT || job.formula == MAP_ACTIVATION) && job.fold <= FOLD_MEAN;
    for (int index = 0; index < formula_inputs(job.formula); index++) {
        MapOperand *input = &job.inputs[index];
        input->data = operand_numbers(side, input->view, job.fold);
        bool has_slope = index == 0 || (job.formula >= MAP_ADD && has_slopes);
        input->gradient = has_slope ? noise(side, floats_under(input->view)) : nullptr;
        input->accumulate = job.accumulate;
    }
    job.output = noise(side, floats_under(job.view));
    job.output_gradient = noise(side, floats_under(job.view));
    side->device->backend->map(side->device, &job);
    if (has_slopes)
        side->device->backend->map_backward(side->device, &job);
}

static View dense(int outer, int middle, int inner) {
    return view_of((Shape){3, {outer, middle, inner}});
}

static void every_formula_agrees(void **) {
    MapOperand each = {.view = dense(1, 3, 102)};
    for (int number = 0; number < MAP_ACTIVATION + ACTIVATION_COUNT; number++) {
        Map job = {MIN(number, MAP_ACTIVATION), {each, each, each}, .view = each.view, .p = 0.5F, .q = 1.5F};
        job.activation = MAX(number - MAP_ACTIVATION, 0);
        expect_agreement("formula", number, run_map, &job);
    }
}

static void folds_agree(void **) {
    const View pairs[][2] = {
        {dense(1, 1, 70001), dense(1, 1, 1)}, {dense(1, 3, 20000), dense(1, 3, 1)},
        {dense(1, 9000, 3), dense(1, 1, 3)},  {dense(1, 700, 132), dense(1, 1, 132)},
        {dense(1, 900, 2), dense(1, 900, 1)}, {dense(1, 70, 301), dense(1, 70, 1)},
        {dense(40, 5, 201), dense(1, 5, 1)},  {dense(6, 49, 40), dense(6, 1, 40)},
    };
    enum { FOLDS = FOLD_PRODUCT + 1 };
    for (int number = 0; number < COUNT_OF(pairs) * FOLDS; number++) {
        const View *pair = pairs[number / FOLDS];
        Map job = {MAP_COPY, {{.view = pair[0]}, {.view = pair[0]}}, .view = pair[1], .fold = number % FOLDS};
        job.accumulate = number % 3 == 0;
        expect_agreement("plain fold", number, run_map, &job);
        job.formula = MAP_MUL;
        expect_agreement("fold of products", number, run_map, &job);
    }
}

static void views_agree(void **) {
    View whole = dense(5, 130, 36), shifted = view_narrow(dense(5, 130, 40), 2, 1, 36, 1);
    View transposed = view_move(dense(5, 36, 130), 2, 1),
         spaced = view_narrow(dense(5, 130, 72), 2, 0, 36, 2);
    const View rows[][MAP_INPUTS + 1] = {
        {whole, whole, whole, whole},
        {whole, dense(1, 1, 36), dense(5, 1, 1), whole},
        {shifted, transposed, dense(1, 1, 1), spaced},
        {dense(5, 130, 1), dense(5, 1, 36), dense(1, 130, 36), whole},
        {whole, dense(1, 130, 1), shifted, dense(5, 1, 1)},
    };
    for (int number = 0; number < 2 * COUNT_OF(rows); number++) {
        const View *row = rows[number / 2];
        Map job = {MAP_LERP, {{.view = row[0]}, {.view = row[1]}, {.view = row[2]}}, .view = row[3]};
        job.accumulate = number % 2;
        expect_agreement("views", number, run_map, &job);
    }
    Map conjugating = {
        MAP_COMPLEX_MUL, {{.view = whole}, {.view = whole}}, .view = dense(1, 130, 36), .p = -1};
    expect_agreement("complex fold", 0, run_map, &conjugating);
}

/* Four rows: partly masked, wholly masked, with an infinity, and with a NaN. */
static void run_on_odd_values(Side *side, const void *settings) {
    int length = *(const int *)settings;
    const Backend *backend = side->device->backend;
    const float *values = noise(side, 4 * length);
    plant(side, (Range){2, 2 * length - 2}, -INFINITY);
    plant(side, (Range){2 * length + 1, 1}, INFINITY);
    plant(side, (Range){4 * length - 2, 1}, NAN);
    backend->softmax(side->device, &(Softmax){1, 4, length, 0, length, 1, .scale = 1, .input = values,
                                              .output = noise(side, 4 * length)});
    for (Fold fold = FOLD_SUM; fold <= FOLD_MIN; fold++)
        backend->map(side->device,
                     &(Map){MAP_COPY, {{values, dense(1, 4, length)}}, noise(side, 4), dense(1, 4, 1), fold});
}

static void odd_values_agree(void **) {
    static const int lengths[] = {5, 70, 9001};
    for (int number = 0; number < COUNT_OF(lengths); number++)
        expect_agreement("odd values", number, run_on_odd_values, &lengths[number]);
}

/* ---- Norms ---- */

typedef struct {
    Normalize job;
    bool learns, passes_gradient_on;
    int misalignment; /* of the weights, in floats */
} NormCase;

static void run_norm(Side *side, const void *settings) {
    const NormCase *given = settings;
    const Backend *backend = side->device->backend;
    Normalize job = given->job;
    int64_t count = job.matrices * job.rows * job.columns,
            weights = job.weights_of_rows ? job.rows : job.columns;
    NormalizeBytes bytes = backend->normalize_bytes(side->device, &job);
    job.workspace = scratch(side, bytes.workspace);
    job.input = numbers(side, count, 20, 0x1p-8F, 1024);
    if (given->learns) {
        job.weight = noise(side, weights + given->misalignment) + given->misalignment;
        job.bias = noise(side, weights);
    }
    job.output = noise(side, count);
    backend->normalize(side->device, &job);
    job.output = noise(side, count);
    job.statistics = scratch(side, bytes.statistics);
    backend->normalize(side->device, &job);
    job.output_gradient = noise(side, count);
    job.input_gradient = given->passes_gradient_on ? noise(side, count) : nullptr;
    job.weight_gradient = given->learns ? noise(side, weights) : nullptr;
    job.bias_gradient = given->learns ? noise(side, weights) : nullptr;
    backend->normalize_backward(side->device, &job);
}

static void norms_agree(void **) {
    static const Normalize shapes[] = {
        {1, 70, 768, 1},
        {1, 900, 16, 1},
        {1, 50, 37, 1},
        {1, 40, 301, 1},
        {1, 9, 4104, 1},
        {3, 12, 200, 4, .weights_of_rows = true},
        {2, 6, 49, 1, .weights_of_rows = true},
        {2, 1100, 24, 6, .sets_of_columns = true},
        {1, 3000, 5, 1, .sets_of_columns = true},
        {5, 1, 600, 300, .sets_of_columns = true},
        {3, 20, 264, 1, .sets_of_columns = true, .weights_of_rows = true},
        {1, 700, 9, 1, .sets_of_columns = true, .weights_of_rows = true},
    };
    enum { PLAIN, MISALIGNED, FIRST_LAYER, WITHOUT_WEIGHTS, AT_THE_FLOOR, VARIANTS };
    for (int number = 0; number < COUNT_OF(shapes) * VARIANTS; number++) {
        int variant = number % VARIANTS;
        NormCase norm = {shapes[number / VARIANTS], variant != WITHOUT_WEIGHTS, variant != FIRST_LAYER,
                         variant == MISALIGNED};
        norm.job.centers = variant != AT_THE_FLOOR && number % 7 != 0;
        norm.job.epsilon = 1e-3F;
        norm.job.floor = variant == AT_THE_FLOOR ? 485.3F : 0; /* about half of the sets are below it */
        norm.job.gain = 1.5F;
        norm.job.accumulate = number % 2;
        expect_agreement("norm", number, run_norm, &norm);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(softmax_agrees),   cmocka_unit_test(every_formula_agrees),
        cmocka_unit_test(folds_agree),      cmocka_unit_test(views_agree),
        cmocka_unit_test(odd_values_agree), cmocka_unit_test(norms_agree),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
