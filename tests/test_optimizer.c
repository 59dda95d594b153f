/* The optimizers against their formulas in double precision, on parameters that span several pieces. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "base/random.h"
#include "train/eigen.h"
#include "train/optimizer.h"

#include <math.h>

enum { STEPS = 4, FLOATS = 22016 };
enum { TALL, WIDE, BIAS, FROZEN, STATISTIC, HEAD };

static const Parameter list[] = {
    [TALL] = {.taps = 9, .inputs = 71, .outputs = 31, .offset = 0, .count = 19809, .rate = 1},
    [WIDE] = {.taps = 1, .inputs = 7, .outputs = 301, .offset = 19824, .count = 2107, .rate = 0.5F},
    [BIAS] = {.role = PARAMETER_BIAS, .offset = 21936, .count = 5, .rate = 2},
    [FROZEN] = {.taps = 1, .inputs = 4, .outputs = 4, .offset = 21952, .count = 16},
    [STATISTIC] = {.role = PARAMETER_STATISTIC, .offset = 21968, .count = 3},
    [HEAD] = {.taps = 1, .inputs = 7, .outputs = 3, .offset = 21984, .count = 21, .rate = 1},
};

constexpr double RATE = 0.05;
static Error error;
static float values[FLOATS], gradients[FLOATS];
static Parameters parameters = {list, COUNT_OF(list), FLOATS, values, gradients};
static struct {
    double weight[FLOATS], first[FLOATS], second[FLOATS], largest[FLOATS], average[FLOATS], direction[FLOATS];
    double gradient_scale;
} model;

static void randomize(float *flat, int index) {
    Random random = random_stream(1, RANDOM_SYNTHETIC, (uint64_t)index);
    for (const Parameter *parameter = list; parameter < list + COUNT_OF(list); parameter++)
        for (int64_t i = 0; i < parameter->count; i++)
            flat[parameter->offset + i] = random_normal(&random);
}

static double norm(const double *numbers, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += numbers[i] * numbers[i];
    return sqrt(sum);
}

/* Muon by its definition: the polynomial is applied to the singular values, one at a time. */
static void orthogonalize_by_svd(double *x, int rows, int columns, int iterations) {
    int side = MIN(rows, columns);
    int length = MAX(rows, columns);
    ptrdiff_t across = rows >= columns ? 1 : columns;
    ptrdiff_t along = rows >= columns ? columns : 1;
    double gram[31 * 31] = {};
    double squares[31];
    double vectors[31 * 31];
    for (int i = 0; i < side * side; i++)
        for (int k = 0; k < length; k++)
            gram[i] += x[k * along + i / side * across] * x[k * along + i % side * across];
    eigen_decompose(side, gram, squares, vectors);
    double total = norm(x, (int64_t)rows * columns);
    for (int v = 0; v < side; v++) {
        assert_true(v == 0 || squares[v] <= squares[v - 1]);
        double s = sqrt(squares[v]) / total;
        for (int iteration = 0; iteration < iterations; iteration++)
            s = 3.4445 * s - 4.7750 * pow(s, 3) + 2.0315 * pow(s, 5);
        for (int k = 0; k < length; k++) {
            double component = 0;
            for (int i = 0; i < side; i++)
                component += x[k * along + i * across] * vectors[v * side + i];
            for (int i = 0; i < side; i++)
                x[k * along + i * across] += (s / sqrt(squares[v]) - 1) * component * vectors[v * side + i];
        }
    }
}

static double expected_direction(const TrainSettings *s, OptimizerKind kind, int64_t i, double decay,
                                 int step) {
    double penalty = decay * model.weight[i];
    double g = model.gradient_scale * gradients[i];
    if (s->clip_value > 0)
        g = CLAMP(g, -s->clip_value, s->clip_value);
    g += kind == OPTIMIZER_SGD || kind == OPTIMIZER_ADAM || kind == OPTIMIZER_RMSPROP ? penalty : 0;
    if (kind == OPTIMIZER_SGD || kind == OPTIMIZER_MUON) {
        model.first[i] = step == 1 ? g : s->momentum * model.first[i] + (1 - s->dampening) * g;
        return s->nesterov || kind == OPTIMIZER_MUON ? g + s->momentum * model.first[i] : model.first[i];
    }
    model.second[i] = s->B2 * model.second[i] + (1.0 - s->B2) * g * g;
    if (kind == OPTIMIZER_RMSPROP)
        return model.first[i] = s->momentum * model.first[i] + g / (sqrt(model.second[i]) + s->eps);
    model.first[i] = s->B1 * model.first[i] + (1.0 - s->B1) * g;
    model.largest[i] = fmax(model.largest[i], model.second[i]);
    double deviation = sqrt((s->amsgrad ? model.largest[i] : model.second[i]) / (1 - pow(s->B2, step)));
    return model.first[i] / (1 - pow(s->B1, step)) / (deviation + s->eps) +
           (kind == OPTIMIZER_LAMB ? penalty : 0);
}

static void expected_update(const TrainSettings *settings, int index, int step) {
    const Parameter *p = &list[index];
    OptimizerKind kind = settings->optimizer;
    if (kind == OPTIMIZER_MUON && index != TALL && index != WIDE)
        kind = OPTIMIZER_ADAMW;
    double decay = p->role == PARAMETER_WEIGHT ? settings->decay : 0;
    for (int64_t i = p->offset; i < p->offset + p->count; i++)
        model.direction[i] = expected_direction(settings, kind, i, decay, step);
    double scale = 1;
    if (kind == OPTIMIZER_LAMB)
        scale = norm(model.weight + p->offset, p->count) / norm(model.direction + p->offset, p->count);
    if (kind == OPTIMIZER_MUON) {
        orthogonalize_by_svd(model.direction + p->offset, p->taps * p->inputs, p->outputs,
                             settings->muon_steps);
        scale = 0.2 * sqrt(MAX(p->taps * p->inputs, p->outputs));
    }
    double shrinkage = kind == OPTIMIZER_ADAMW || kind == OPTIMIZER_MUON ? decay : 0;
    for (int64_t i = p->offset; i < p->offset + p->count; i++) {
        model.weight[i] -= RATE * p->rate * (shrinkage * model.weight[i] + scale * model.direction[i]);
        model.average[i] =
            settings->ema_alpha * model.average[i] + (1 - settings->ema_alpha) * model.weight[i];
    }
}

/* The norm leaves out what does not learn. */
static double expected_clipping(double limit) {
    double squares = 0;
    for (const Parameter *p = list; p < list + COUNT_OF(list); p++)
        for (int64_t i = p->offset; p->rate != 0 && i < p->offset + p->count; i++)
            squares += (double)gradients[i] * gradients[i];
    return limit > 0 ? fmin(1, limit / sqrt(squares)) : 1;
}

static void expect_close(const float *actual, const double *expected, double factor) {
    for (int i = 0; i < FLOATS; i++)
        if (!(fabs(actual[i] - factor * expected[i]) <= 1e-5))
            FAIL_TEST("element %d is %.8g, not %.8g", i, actual[i], factor * expected[i]);
}

static Device *open_with_parameters(Setup setup) {
    Device *device = setup_open(setup);
    parameters.device_values = lend(device, values, sizeof values).device;
    parameters.device_gradients = lend(device, gradients, sizeof gradients).device;
    assert_succeeds(device_wait(device, &error), error);
    return device;
}

static void close_with_parameters(Device *device) {
    take_back(device, (Shipment){values, parameters.device_values, sizeof values});
    take_back(device, (Shipment){gradients, parameters.device_gradients, sizeof gradients});
    device_close(device);
}

static void run_steps(const TrainSettings *settings, Setup setup) {
    Device *device = open_with_parameters(setup);
    Optimizer *optimizer = optimizer_create(settings, &parameters, device, &error);
    assert_succeeds(optimizer, error);
    memset(&model, 0, sizeof model);
    randomize(values, 0);
    for (int i = 0; i < FLOATS; i++)
        model.weight[i] = values[i];
    for (int step = 1; step <= STEPS; step++) {
        randomize(gradients, step);
        model.gradient_scale = expected_clipping(settings->clip_norm);
        for (int index = 0; index < COUNT_OF(list); index++)
            if (list[index].rate != 0)
                expected_update(settings, index, step);
        assert_true(update_once(optimizer, &parameters, device, step, RATE));
        expect_close(values, model.weight, 1);
        expect_close(optimizer_state(optimizer).average, model.average,
                     1 / (1 - pow(settings->ema_alpha, step)));
    }
    optimizer_destroy(optimizer);
    close_with_parameters(device);
}

static void run_on_each_back_end(const TrainSettings *settings) {
    for (int index = 0; index < back_end_count(); index++)
        run_steps(settings, back_end_at(index));
}

static TrainSettings settings_for(OptimizerKind kind) {
    return (TrainSettings){.optimizer = kind,
                           .decay = 0.1F,
                           .momentum = 0.8F,
                           .B1 = 0.9F,
                           .B2 = 0.99F,
                           .eps = 1e-2F,
                           .ema_alpha = 0.9F,
                           .muon_steps = 5};
}

static void every_rule_follows_its_formula(void **) {
    for (int index = 0; index < setup_count(); index++) {
        if (!is_last_of_its_set(index))
            continue;
        for (OptimizerKind kind = OPTIMIZER_SGD; kind <= OPTIMIZER_MUON; kind++) {
            TrainSettings settings = settings_for(kind);
            run_steps(&settings, setup_at(index));
        }
    }
}

static void variants_follow_theirs(void **) {
    TrainSettings variants[] = {settings_for(OPTIMIZER_SGD), settings_for(OPTIMIZER_SGD),
                                settings_for(OPTIMIZER_MUON), settings_for(OPTIMIZER_ADAMW)};
    variants[0].nesterov = true;
    variants[1].dampening = 0.3F;
    variants[2].muon_steps = 2;
    variants[3].amsgrad = true;
    for (int i = 0; i < COUNT_OF(variants); i++)
        run_on_each_back_end(&variants[i]);
}

/* The gradients' norm is about 150, so the last limit is never reached. */
static void gradients_are_clipped_before_every_rule(void **) {
    const float limits[][2] = {{50, 0}, {0, 0.5F}, {100, 0.5F}, {1000, 0}};
    for (OptimizerKind kind = OPTIMIZER_SGD; kind <= OPTIMIZER_MUON; kind++)
        for (int i = 0; i < COUNT_OF(limits); i++) {
            TrainSettings settings = settings_for(kind);
            settings.clip_norm = limits[i][0];
            settings.clip_value = limits[i][1];
            run_on_each_back_end(&settings);
        }
}

static void sums_do_not_depend_on_the_threads(void **) {
    static float with_one[FLOATS];
    TrainSettings settings = settings_for(OPTIMIZER_LAMB);
    settings.clip_norm = 50;
    Setup setup = back_end_at(0);
    setup.threads = 1;
    run_steps(&settings, setup);
    memcpy(with_one, values, sizeof values);
    setup.threads = 3;
    run_steps(&settings, setup);
    assert_memory_equal(with_one, values, sizeof values);
}

static void update_with_an_infinity(Setup setup) {
    Device *device = open_with_parameters(setup);
    for (OptimizerKind kind = OPTIMIZER_SGD; kind <= OPTIMIZER_MUON; kind++) {
        TrainSettings settings = settings_for(kind);
        Optimizer *optimizer = optimizer_create(&settings, &parameters, device, &error);
        assert_succeeds(optimizer, error);
        randomize(values, 0);
        randomize(gradients, 1);
        gradients[list[TALL].count - 1] = INFINITY;
        assert_false(update_once(optimizer, &parameters, device, 1, RATE));
        optimizer_destroy(optimizer);
    }
    close_with_parameters(device);
}

static void a_gradient_that_is_not_finite_is_noticed(void **) {
    for (int index = 0; index < back_end_count(); index++)
        update_with_an_infinity(back_end_at(index));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rule_follows_its_formula),
        cmocka_unit_test(variants_follow_theirs),
        cmocka_unit_test(gradients_are_clipped_before_every_rule),
        cmocka_unit_test(sums_do_not_depend_on_the_threads),
        cmocka_unit_test(a_gradient_that_is_not_finite_is_noticed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
