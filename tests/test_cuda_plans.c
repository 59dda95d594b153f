/* A library's plan is held against the plain kernel. The library here is a mock that goes wrong on demand. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "cuda/operations.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = 301, SIDE = 8, COUNT = ROWS * SIDE };

typedef enum { RIGHT, ROUNDS, TRANSPOSES, SKIPS_LAST_ROW, GIVES_NANS, BEHAVIOURS } Behaviour;

static Device *device;
static Behaviour behaviour;
static int library_runs;

static void run_library(void *plan, Stream, const Operand *operands) {
    Product shape = *(Product *)plan;
    shape.alpha *= behaviour == ROUNDS ? 1.004F : behaviour == GIVES_NANS ? NAN : 1;
    shape.transpose_b = behaviour == TRANSPOSES;
    shape.rows -= behaviour == SKIPS_LAST_ROW;
    multiply_plainly(device, &shape, operands);
    library_runs++;
}

static void *keep_shape(const void *shape) {
    static Product plans[8];
    static int count;
    plans[count] = *(const Product *)shape;
    return &plans[count++];
}

static const Operation mock = {"mock product", sizeof(Product), 3, keep_shape, run_library, multiply_plainly};

static Product product_of(ElementType type, float alpha) {
    return (Product){ROWS, SIDE, SIDE, 1, SIDE, SIDE, SIDE, .type = type, .c_type = type, .alpha = alpha};
}

static void only_a_right_plan_agrees(void **) {
    device = setup_open(cuda_setup());
    for (ElementType type = TYPE_F32; type <= TYPE_BF16; type++)
        for (behaviour = RIGHT; behaviour < BEHAVIOURS; behaviour++) {
            Product shape = product_of(type, 1);
            Operand operands[] = {
                {nullptr, COUNT, type}, {nullptr, SIDE * SIDE, type}, {nullptr, COUNT, type, true}};
            assert_int_equal(plan_agrees(device, &mock, &shape, &shape, operands), behaviour <= ROUNDS);
        }
    device_close(device);
}

/* Ones times a matrix whose first column is ones. Another alpha is another shape, and gets a new plan. */
static float first_result(float alpha) {
    static float a[COUNT], b[SIDE * SIDE], c[COUNT];
    for (int index = 0; index < COUNT; index++)
        a[index] = b[index % SIDE * SIDE] = 1;
    Shipment lent[] = {lend(device, a, sizeof a), lend(device, b, sizeof b), lend(device, c, sizeof c)};
    Operand operands[] = {
        {lent[0].device, COUNT}, {lent[1].device, SIDE * SIDE}, {lent[2].device, COUNT, .is_result = true}};
    Product shape = product_of(TYPE_F32, alpha);
    for (int again = 0; again < 2; again++)
        operate(device, &mock, &shape, operands);
    for (int index = 0; index < COUNT_OF(lent); index++)
        take_back(device, lent[index]);
    return c[0];
}

static void a_plan_is_checked_once_and_a_wrong_one_falls_back(void **) {
    device = setup_open(cuda_setup());
    unsetenv("NNC_CUDA_CHECK");
    record_notices();

    behaviour = RIGHT;
    library_runs = 0;
    assert_true(first_result(1) == SIDE);
    assert_int_equal(library_runs, 1 + 2);
    assert_string_equal(recorded_notices(), "");

    behaviour = TRANSPOSES;
    library_runs = 0;
    assert_true(first_result(2) == 2 * SIDE);
    assert_int_equal(library_runs, 1);
    assert_contains(recorded_notices(), "mock product");
    device_close(device);
}

/* A failure lasts, so this comes last. */
static void a_demanded_check_fails_on_a_wrong_plan(void **) {
    device = setup_open(cuda_setup());
    setenv("NNC_CUDA_CHECK", "1", 1);
    behaviour = TRANSPOSES;
    Product shape = product_of(TYPE_F32, 3);
    operate(device, &mock, &shape,
            (Operand[]){{nullptr, COUNT}, {nullptr, SIDE * SIDE}, {nullptr, COUNT, .is_result = true}});
    Error error;
    assert_false(device_wait(device, &error));
    assert_contains(error.message, "mock product differs");
    device_close(device);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_right_plan_agrees),
        cmocka_unit_test(a_plan_is_checked_once_and_a_wrong_one_falls_back),
        cmocka_unit_test(a_demanded_check_fails_on_a_wrong_plan),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
