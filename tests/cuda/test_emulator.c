/* The emulator runs right kernels rightly, and catches the faults that are planted here. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "cuda/kernels/planted.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The emulator changes its order each time, so two tries see both. */
enum { COUNT = 256, BYTES = COUNT * sizeof(float), ORDERS = 2 };

static Device *device;
static Mirror mirror;
static float *host, *values;

static void finish() {
    Error error;
    assert_succeeds(device_wait(device, &error), error);
}

static void fetch() {
    device_fetch(device, mirror_whole(&mirror));
    finish();
}

static void send_indices() {
    for (int index = 0; index < COUNT; index++)
        host[index] = (float)index;
    device_send(device, mirror_whole(&mirror));
    finish();
}

static void run_on_indices(Plant *kernel) {
    send_indices();
    kernel(device, &(Planted){values, COUNT});
    fetch();
}

/* ---- Results ---- */

static void threads_exchange_values_as_cuda_defines(void **) {
    for (int order = 0; order < ORDERS; order++) {
        run_on_indices(planted_sum_in_block);
        for (int index = 0; index < COUNT; index++)
            assert_true(host[index] == COUNT * (COUNT - 1) / 2.0F);
    }
    for (int order = 0; order < ORDERS; order++) {
        run_on_indices(planted_pass_along);
        for (int index = 0; index < COUNT; index++)
            assert_int_equal(host[index], index - (index % 32 > 0) + (index / 32 % 3 == 2 ? 10 : 11));
    }
}

static bool rotates_by_two(Plant *kernel) {
    run_on_indices(kernel);
    bool is_right = true;
    for (int index = 0; index < COUNT; index++)
        is_right &= host[index] == (float)((index + 2) % COUNT);
    return is_right;
}

static void a_missing_barrier_spoils_the_result(void **) {
    for (int order = 0; order < ORDERS; order++)
        assert_true(rotates_by_two(planted_rotate));
    for (int order = 0; order < ORDERS; order++)
        assert_false(rotates_by_two(planted_rotate_without_barrier));
}

static void new_memory_is_nan_and_runs_out(void **) {
    size_t before = driver_free_bytes();
    assert_null(driver_allocate(MEMORY_DEVICE, before + 1));
    void *fresh = driver_allocate(MEMORY_DEVICE, BYTES);
    assert_int_equal(driver_free_bytes(), before - BYTES);
    driver_copy(STREAM_MAIN, host, fresh, BYTES);
    driver_free(MEMORY_DEVICE, fresh);
    for (int index = 0; index < COUNT; index++)
        assert_true(isnan(host[index]));
}

static void a_host_buffer_that_changes_too_soon_shows(void **) {
    host[0] = 1;
    device_send(device, mirror_whole(&mirror));
    host[0] = 2;
    fetch();
    assert_true(host[0] == 2);
}

/* Clears on the main stream, adds aside, and fetches on the main stream. */
static bool side_stream_adds_one(bool forks, bool joins) {
    bool is_right = true;
    for (int order = 0; order < ORDERS; order++) {
        send_indices();
        driver_clear(STREAM_MAIN, values, BYTES);
        if (forks)
            driver_order(STREAM_SIDE, STREAM_MAIN);
        gpu_of(device)->stream = STREAM_SIDE;
        planted_add_step(device, &(Planted){values, COUNT, 1});
        gpu_end_aside(gpu_of(device));
        if (joins)
            driver_order(STREAM_MAIN, STREAM_SIDE);
        fetch();
        is_right &= host[0] == 1;
        driver_wait(STREAM_SIDE);
    }
    return is_right;
}

static void a_missing_order_between_streams_shows(void **) {
    assert_true(side_stream_adds_one(true, true));
    assert_false(side_stream_adds_one(false, true));
    assert_false(side_stream_adds_one(true, false));
}

static void step_by_value(void *rate) {
    planted_add_step(device, &(Planted){values, 1, *(float *)rate});
}

static void step_from_memory(void *rate) {
    driver_copy(STREAM_MAIN, values + 1, rate, sizeof(float));
    planted_add_from_memory(device, &(Planted){values, 1, .step_in_memory = values + 1});
}

static int sum_of_rates(QueueWork *step) {
    send_indices();
    Recording recording = {};
    for (int rate = 1; rate <= 1000; rate *= 10) {
        host[1] = (float)rate;
        device_replay(device, &recording, step, &host[1]);
        finish();
    }
    device_forget(device, &recording);
    fetch();
    return (int)host[0];
}

/* The first step is a rehearsal, and the second is recorded. */
static void a_learning_rate_passed_by_value_is_frozen(void **) {
    assert_int_equal(sum_of_rates(step_from_memory), 1 + 10 + 100 + 1000);
    assert_int_equal(sum_of_rates(step_by_value), 1 + 10 + 10 + 10);
}

/* ---- Faults ---- */

static void expect_fault(Plant *misdeed, Planted job, const char *message) {
    int ends[2], status = 0;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){});
        dup2(ends[1], STDERR_FILENO);
        driver_free(MEMORY_DEVICE,
                    driver_allocate(MEMORY_DEVICE, 1)); /* takes the signals back from cmocka */
        misdeed(device, &job);
        driver_wait(STREAM_MAIN);
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    char report[1024] = "";
    assert_true(read(ends[0], report, sizeof report - 1) >= 0);
    close(ends[0]);
    assert_contains(report, message);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void overruns_are_caught(void **) {
    float *ragged = driver_allocate(MEMORY_DEVICE, 7 * sizeof(float));
    expect_fault(planted_write_one_more, (Planted){ragged, 7}, "write_one_more wrote past the end");
    expect_fault(planted_write_one_more, (Planted){ragged - 1, 1}, "wrote before the start");
    expect_fault(planted_write_one_more, (Planted){values, COUNT}, "byte 1024 is touched");
    expect_fault(planted_read_far_beyond, (Planted){ragged, 7}, "of an allocation of 28 bytes");
    expect_fault(planted_rotate_beyond_array, (Planted){values, COUNT}, "index is out of range");
    driver_free(MEMORY_DEVICE, ragged);
    expect_fault(planted_add_step, (Planted){ragged, 7}, "is freed");
}

static void a_misaligned_pack_is_caught(void **) {
    expect_fault(planted_load_misaligned, (Planted){values, 1}, "misaligned");
}

static void divergence_is_caught(void **) {
    expect_fault(planted_diverge_at_barrier, (Planted){values, COUNT}, "threads diverge");
    expect_fault(planted_leave_before_barrier, (Planted){values, COUNT}, "the kernel's end");
    expect_fault(planted_diverge_at_shuffle, (Planted){values, COUNT}, "the shuffle at");
}

static void read_on_the_host(Device *, const Planted *job) {
    host[0] = job->values[0];
}

static void copy_too_much(Device *, const Planted *job) {
    driver_copy(STREAM_MAIN, host, job->values + 1, BYTES);
}

static void each_side_keeps_to_its_own_memory(void **) {
    float step = 1;
    expect_fault(read_on_the_host, (Planted){values}, "the host touches device memory");
    expect_fault(planted_add_from_memory, (Planted){values, 1, .step_in_memory = &step}, "the host's memory");
    expect_fault(planted_add_step, (Planted){host, 1}, "the host's memory");
    expect_fault(copy_too_much, (Planted){values}, "not inside one allocation");
}

typedef enum { ALLOCATE, WAIT, COPY_UNPINNED, STAY_ASIDE, STRAY } Misdeed;

/* The job's count says which. */
static void misbehave_in_a_capture(Device *gpu, const Planted *job) {
    float unpinned = 0;
    driver_begin_capture();
    switch ((Misdeed)job->count) {
    case ALLOCATE: driver_allocate(MEMORY_DEVICE, 1); break;
    case WAIT: finish(); break;
    case COPY_UNPINNED: driver_copy(STREAM_MAIN, values, &unpinned, sizeof unpinned); break;
    case STAY_ASIDE: gpu_begin_aside(gpu_of(gpu)); break;
    case STRAY: driver_clear(STREAM_SIDE, values, BYTES); break;
    }
    driver_end_capture();
}

static void a_capture_refuses_what_cuda_forbids(void **) {
    const char *const refusals[] = {[ALLOCATE] = "forbids allocating",
                                    [WAIT] = "forbids waiting",
                                    [COPY_UNPINNED] = "not pinned",
                                    [STAY_ASIDE] = "not joined",
                                    [STRAY] = "not part of it"};
    for (int misdeed = 0; misdeed < COUNT_OF(refusals); misdeed++)
        expect_fault(misbehave_in_a_capture, (Planted){.count = misdeed}, refusals[misdeed]);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_exchange_values_as_cuda_defines),
        cmocka_unit_test(a_missing_barrier_spoils_the_result),
        cmocka_unit_test(new_memory_is_nan_and_runs_out),
        cmocka_unit_test(a_host_buffer_that_changes_too_soon_shows),
        cmocka_unit_test(a_missing_order_between_streams_shows),
        cmocka_unit_test(a_learning_rate_passed_by_value_is_frozen),
        cmocka_unit_test(overruns_are_caught),
        cmocka_unit_test(a_misaligned_pack_is_caught),
        cmocka_unit_test(divergence_is_caught),
        cmocka_unit_test(each_side_keeps_to_its_own_memory),
        cmocka_unit_test(a_capture_refuses_what_cuda_forbids),
    };
    Error error;
    device = setup_open((Setup){"cuda", 1});
    assert_succeeds(mirror_reserve(device, &mirror, MEMORY_PINNED, BYTES, "the test", &error), error);
    host = mirror.host.data;
    values = mirror.device.data;
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    mirror_release(device, &mirror);
    device_close(device);
    return failures;
}
