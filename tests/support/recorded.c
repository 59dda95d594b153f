#include "recorded.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SUMS = 4, SAMPLES = 96, SAMPLE_STRIDE = 7919 };
constexpr double USUAL_TOLERANCE = 1e-4;

const NamedTensor *find_recorded(const Case *test, const char *what) {
    char name[256];
    snprintf(name, sizeof name, "%s/%s", test->name, what);
    return safetensors_find(test->file, name);
}

const NamedTensor *recorded(const Case *test, const char *what) {
    const NamedTensor *tensor = find_recorded(test, what);
    if (!tensor)
        FAIL_TEST("%s: PyTorch has no %s", test->name, what);
    return tensor;
}

/* Rounding errors are independent, so in a sum they grow as the root of its length. */
static void expect_sums(const Case *test, const char *what, Values values, const float *expected,
                        double largest) {
    Values weights = seeded_values(0, "sums", values.count);
    double sums[SUMS] = {};
    for (int64_t i = 0; i < values.count; i++)
        sums[i % SUMS] += (double)weights.items[i] * values.items[i];
    free(weights.items);
    for (int i = 0; i < SUMS; i++)
        if (!(fabs(sums[i] - expected[i]) <=
              test->tolerance * largest * sqrt((double)divide_up(values.count, SUMS))))
            FAIL_TEST("%s: %s: the sampled values match, but a weighted sum of all is %.7g, PyTorch has %.7g",
                      test->trial.label, what, sums[i], expected[i]);
}

void expect(const Case *test, const char *what, Values values) {
    const NamedTensor *digest = recorded(test, what);
    double largest = digest->values[0];
    const float *samples = digest->values + 1 + SUMS;
    assert_int_equal(shape_count(digest->shape), 1 + SUMS + MIN(values.count, SAMPLES));
    for (int64_t i = 0; i < MIN(values.count, SAMPLES); i++) {
        int64_t index = i * SAMPLE_STRIDE % values.count;
        double error = fabsf(values.items[index] - samples[i]);
        if (!(error <= test->tolerance * largest))
            FAIL_TEST("%s: %s[%ld] is %.7g, PyTorch has %.7g: off by %.2g of the largest", test->trial.label,
                      what, index, values.items[index], samples[i], error / largest);
    }
    expect_sums(test, what, values, digest->values + 1, largest);
    free(values.items);
}

/* From the last layer to the first, so that the first failure is the one nearest to the fault. */
void expect_gradients(const Case *test, float multiple) {
    const Parameters *parameters = net_parameters(test->trial.net);
    for (int i = parameters->count - 1; i >= 0; i--) {
        const Parameter *parameter = &parameters->list[i];
        char what[128];
        snprintf(what, sizeof what, "gradient of %s", parameter->name);
        assert_int_equal(parameter->rate != 0, find_recorded(test, what) != nullptr);
        if (parameter->rate == 0)
            continue;
        Values values = parameter_values(parameter, parameters->gradients);
        for (int64_t j = 0; j < values.count; j++)
            values.items[j] /= multiple;
        expect(test, what, values);
    }
}

void expect_parameters(const Case *test, bool only_statistics) {
    const Parameters *parameters = net_parameters(test->trial.net);
    for (int i = 0; i < parameters->count; i++) {
        const Parameter *parameter = &parameters->list[i];
        bool wanted = !only_statistics || parameter->role == PARAMETER_STATISTIC;
        if (wanted && !strstr(parameter->name, ".batches"))
            expect(test, parameter->name, parameter_values(parameter, parameters->values));
    }
}

int run_cases(const Safetensors *file, CMUnitTestFunction function, const char *only) {
    TensorSet contents = safetensors_contents(file);
    Case *cases = allocate((size_t)contents.metadata_count, sizeof *cases);
    struct CMUnitTest *tests = nullptr;
    size_t count = 0;
    for (int i = 0; i < contents.metadata_count; i++) {
        cases[i] = (Case){file, contents.metadata[i].key, contents.metadata[i].value, USUAL_TOLERANCE};
        if (strstr(cases[i].name, only))
            APPEND(tests, count, (struct CMUnitTest){cases[i].name, function, .initial_state = &cases[i]});
    }
    int failures =
        count ? _cmocka_run_group_tests(safetensors_path(file), tests, count, nullptr, nullptr) : 0;
    free(tests);
    free(cases);
    return failures;
}
