/* The strided copy on random views, against moving one element at a time. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "base/random.h"
#include "compute/backend.h"

#include <stdlib.h>

static int below(Random *random, int count) {
    return (int)random_below(random, count);
}

/* Lays the sizes out in a random order, at times with gaps, steps or backwards. Gives the floats it spans. */
static int64_t scatter(View *view, Random *random, bool may_repeat) {
    int order[MAX_VIEW_RANK] = {};
    for (int axis = 0; axis < view->rank; axis++) {
        int other = below(random, 2) ? axis : below(random, axis + 1);
        order[axis] = order[other];
        order[other] = axis;
    }
    int64_t span = 1;
    for (int place = 0; place < view->rank; place++) {
        int axis = order[place], oddity = below(random, 12);
        int64_t size = view->sizes[axis];
        view->strides[axis] = span * (oddity == 0 ? 2 + below(random, 4) : 1);
        span = view->strides[axis] * (size + (oddity == 1));
        if (oddity == 2 || oddity == 3)
            *view = view_narrow(*view, axis, size - 1, size, -1);
        if (oddity == 4 && may_repeat)
            view->strides[axis] = 0;
    }
    return span;
}

static float *numbered_floats(int64_t count, float sign) {
    void *memory = nullptr;
    assert_int_equal(posix_memalign(&memory, 64, (size_t)count * sizeof(float)), 0);
    float *values = memory;
    for (int64_t i = 0; i < count; i++)
        values[i] = sign * (float)i;
    return values;
}

static void check(Device *device, Copy job, int64_t from_span, int64_t to_span) {
    float *from = from_span ? numbered_floats(from_span, 1) : nullptr;
    float *expected = numbered_floats(to_span, -1);
    float *to = numbered_floats(to_span, -1);
    for (int64_t i = 0, count = view_count(job.to_view); i < count; i++) {
        float value = from ? from[view_offset(job.from_view, i)] : job.fill;
        float *place = expected + view_offset(job.to_view, i);
        *place = job.accumulate ? *place + value : value;
    }
    Shipment read = lend(device, from, (size_t)from_span * sizeof(float));
    Shipment written = lend(device, to, (size_t)to_span * sizeof(float));
    job.from = read.device;
    job.to = written.device;
    device->backend->copy(device, &job);
    take_back(device, read);
    take_back(device, written);
    assert_int_equal(memcmp(to, expected, (size_t)to_span * sizeof(float)), 0);
    free(from);
    free(expected);
    free(to);
}

static void check_random_views(Device *device) {
    static const int SIZES[] = {1, 2, 2, 3, 4, 5, 16, 19, 32, 70, 150, 4500};
    Random random = {1};
    for (int trial = 0; trial < 600; trial++) {
        View view = {};
        for (int tries = 1 + below(&random, 5); tries > 0; tries--) {
            int size = SIZES[below(&random, COUNT_OF(SIZES))];
            view = view_count(view) * size <= 24000 ? view_insert(view, 0, size) : view;
        }
        Copy job = {.from_view = view, .to_view = view, .accumulate = trial % 3 == 0, .fill = 0.5F};
        int64_t from_span = trial % 10 == 0 ? 0 : scatter(&job.from_view, &random, true);
        int64_t to_span = scatter(&job.to_view, &random, false);
        check(device, job, from_span, to_span);
    }
}

/* Slices of a destination that is large enough to be written past the caches. */
static void check_large_views(Device *device) {
    enum { SHEET = 2 << 20 };
    static const View PAIRS[][2] = {
        {{2, {2, 4800}, {4800, 1}}, {2, {2, 4800}, {SHEET, 1}}},
        {{3, {2, 37, 80}, {2960, 1, 37}}, {3, {2, 37, 80}, {SHEET, 80, 1}}},
        {{3, {2, 3, 80}, {240, 1, 3}}, {3, {2, 3, 80}, {SHEET, 80, 1}}},
        {{3, {2, 40, 2}, {80, 1, 40}}, {3, {2, 40, 2}, {SHEET, 2, 1}}},
        {{4, {2, 20, 2, 2}, {80, 1, 40, 20}}, {4, {2, 20, 2, 2}, {SHEET, 4, 2, 1}}},
        {{2, {2, 4799}, {4800, 1}}, {2, {2, 4799}, {SHEET, 1}, 1}},
        {{4, {2, 41, 58, 2}, {4756, 116, 1, 58}}, {4, {2, 41, 58, 2}, {SHEET, 116, 2, 1}, 3}},
        {{3, {2, 130, 35}, {4550, 1, 130}}, {3, {2, 130, 35}, {SHEET, 35, 1}}},
        {{3, {2, 130, 35}, {4550, 35, 1}}, {3, {2, 130, 35}, {SHEET, 36, 1}}},
    };
    for (int i = 0; i < COUNT_OF(PAIRS); i++)
        check(device, (Copy){.from_view = PAIRS[i][0], .to_view = PAIRS[i][1]}, 9600, SHEET + 9600);
}

static void every_instruction_set_copies_exactly(void **) {
    for (int index = 0; index < setup_count(); index++) {
        if (!is_last_of_its_set(index))
            continue;
        Device *device = setup_open(setup_at(index));
        check_random_views(device);
        check_large_views(device);
        device_close(device);
    }
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_instruction_set_copies_exactly)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
