/* Whole training runs on a GPU: where their data lives, their memory, and a device that fails. */
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "support/data_files.h"
#include "support/trial.h"
#include "tasks/model_store.h"
#include "tasks/room.h"
#include "train/run.h"

#include <limits.h>
#include <stdlib.h>

static Error error;

#define NET                                                                                       \
    "[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\npad=1\nactivation=swish\n[avgpool]\n" \
    "[connected]\noutput=classes\nactivation=linear\n[softmax]\n"
#define RECIPE                                                                  \
    "batch=8 subdivisions=2 epochs=4 learning_rate=.1 flip=1 shift=1 mixup=.5 " \
    "label_smooth_eps=.1 ema_alpha=.5 mirror_average=1"

/* ---- A GPU that is watched, and can be made small or made to fail ---- */

enum { MAX_BLOCKS = 64, GARBAGE = 0x42 };

static const Accelerator *real;
static struct {
    size_t capacity;
    struct {
        void *memory;
        size_t bytes;
    } blocks[MAX_BLOCKS];
    int allocations;
    int waits_left; /* before it fails */
} watch;

static size_t watched_free_bytes() {
    size_t left = watch.capacity;
    for (int i = 0; i < MAX_BLOCKS; i++)
        left -= watch.blocks[i].bytes;
    return left;
}

static int block_of(const void *memory) {
    for (int i = 0; i < MAX_BLOCKS; i++)
        if (watch.blocks[i].memory == memory)
            return i;
    FAIL_TEST("there is no such block");
}

static void *watched_allocate(MemoryKind kind, size_t bytes) {
    size_t on_device = kind == MEMORY_DEVICE ? bytes : 0;
    if (on_device > watched_free_bytes())
        return nullptr;
    watch.allocations++;
    int block = block_of(nullptr);
    watch.blocks[block].bytes = on_device;
    return watch.blocks[block].memory = real->allocate(kind, bytes);
}

static void watched_free(MemoryKind kind, void *memory) {
    memset(&watch.blocks[block_of(memory)], 0, sizeof *watch.blocks);
    real->free(kind, memory);
}

/* A failing GPU gives finite nonsense, which no check for divergence would catch. */
static void watched_fetch(Device *device, const Shipment *shipment) {
    if (watch.waits_left > 0)
        real->fetch(device, shipment);
    else
        memset(shipment->host, GARBAGE, shipment->bytes);
}

static bool watched_wait(Device *device, Error *failure) {
    return real->wait(device, failure) && (watch.waits_left-- > 0 || FAIL(failure, "the GPU fell over"));
}

static Device *open_gpu(size_t capacity) {
    static Accelerator watched;
    Device *device = setup_open(cuda_setup());
    real = device->accelerator;
    watched = *real;
    watched.allocate = watched_allocate;
    watched.free = watched_free;
    watched.free_bytes = watched_free_bytes;
    watched.fetch = watched_fetch;
    watched.wait = watched_wait;
    device->accelerator = &watched;
    memset(&watch, 0, sizeof watch);
    watch.capacity = capacity;
    watch.waits_left = INT_MAX;
    return device;
}

constexpr size_t PLENTY = (size_t)1 << 30;

/* ---- Runs ---- */

static int write_data(void **) {
    for (int i = 0; i < 22; i++) {
        Image picture = noise_image(6, 6, 3, (uint64_t)i);
        char *name = format_text("data/%d/%02d.ppm", i % 2, i);
        write_pnm(name, &picture);
        free(name);
        image_free(&picture);
    }
    return 0;
}

static void do_nothing() {
}

/* Without `resumed`, in a new folder. */
static Run *try_open(Device *device, const char *keys, const char *resumed) {
    static int runs;
    char *cfg = format_text("[net]\n%s\n" NET, keys);
    Config *config = config_parse(cfg, "test.cfg", &error);
    free(cfg);
    assert_succeeds(config, error);
    RunRequest request = {config,
                          length_as_written(config->sections),
                          .data = scratch_path("data"),
                          .out = resumed ? resumed : scratch_path("run-%d", runs++),
                          .resume = resumed != nullptr,
                          .device = device,
                          .before_writing = do_nothing};
    return run_open(&request, &error);
}

static volatile sig_atomic_t stop;

static void stop_when_due(void *last_step, const Run *run, const StepResult *) {
    stop = run->stepper.steps == *(int *)last_step;
}

static void ignore_review(void *, const Run *, const Evaluation *) {
}

/* To the end, if `last_step` is 0. */
static bool try_train(Run *run, int last_step) {
    assert_succeeds(run, error);
    stop = false;
    return run_train(run, &(RunObserver){stop_when_due, ignore_review, &last_step, &stop}, &error);
}

static Values saved_weights(const char *path) {
    Device *cpu = cpu_open(1, nullptr, TYPE_F32, &error);
    Model *model = model_load(path, cpu, &error);
    assert_succeeds(model, error);
    Values weights = values_copy(net_parameters(model->net)->values, net_parameters(model->net)->floats);
    model_destroy(model);
    device_close(cpu);
    return weights;
}

typedef struct {
    Values last, best;
    double validation_loss;
    bool was_resident, ended_with_best;
} Outcome;

/* Closes the run. Nothing may be allocated on the way. */
static Outcome finish(Run *run) {
    int allocations = watch.allocations;
    assert_succeeds(try_train(run, 0), error);
    assert_int_equal(watch.allocations, allocations);
    Outcome outcome = {
        saved_weights(run->folder.last), saved_weights(run->folder.best), run->history.best.loss,
        loader_device_bytes(run->training) && (!run->validation || loader_device_bytes(run->validation)),
        run->history.best_step == run->stepper.steps};
    run_close(run);
    return outcome;
}

static void outcome_free(Outcome outcome) {
    free(outcome.last.items);
    free(outcome.best.items);
}

static void expect_close(Values actual, Values expected, float tolerance) {
    for (int64_t i = 0; i < expected.count; i++)
        if (!(fabsf(actual.items[i] - expected.items[i]) <= tolerance))
            FAIL_TEST("value %ld is %.9g, not %.9g", (long)i, actual.items[i], expected.items[i]);
}

/* Frees the first. */
static void expect_outcome(Outcome actual, Outcome expected, float tolerance) {
    assert_float_equal(actual.validation_loss, expected.validation_loss, tolerance);
    expect_close(actual.last, expected.last, tolerance);
    expect_close(actual.best, expected.best, tolerance);
    outcome_free(actual);
}

/* Returns whether the last model was the best. */
static bool expect_the_cpus_outcome(const char *keys) {
    Device *gpu = open_gpu(PLENTY), *cpu = cpu_open(1, nullptr, TYPE_F32, &error);
    char *streaming = format_text("%s cache_mib=0", keys);
    Outcome expected = finish(try_open(cpu, keys, nullptr));
    Outcome resident = finish(try_open(gpu, keys, nullptr));
    Outcome streamed = finish(try_open(gpu, streaming, nullptr));
    assert_true(resident.was_resident && !streamed.was_resident && !expected.was_resident);
    expect_outcome(resident, expected, 1e-4F);
    expect_outcome(streamed, expected, 1e-4F);
    outcome_free(expected);
    free(streaming);
    device_close(cpu);
    device_close(gpu);
    return expected.ended_with_best;
}

/* In the first run, the best model has to wait for a later checkpoint. */
static void resident_and_streamed_runs_end_like_the_cpus(void **) {
    assert_false(expect_the_cpus_outcome(RECIPE " validation=.25 seed=3"));
    assert_true(expect_the_cpus_outcome(RECIPE " validation=0"));
}

/* The scores of the first validation batch. */
static Values untrained_scores(Device *device) {
    Run *run = try_open(device, RECIPE " validation=.25", nullptr);
    assert_succeeds(run, error);
    Evaluation evaluation;
    EvaluationSetup setup = {run->validation, &(Split){loader_split(run->validation)->samples, 4}, 4};
    assert_succeeds(run->model->task->evaluate(run->model, &setup, &evaluation, &error), error);
    Values scores = tensor_values(net_output_shape(run->model->net), net_output(run->model->net));
    run_close(run);
    device_close(device);
    return scores;
}

static void resident_validation_averages_with_the_mirror_image(void **) {
    Values actual = untrained_scores(open_gpu(PLENTY));
    Values expected = untrained_scores(cpu_open(1, nullptr, TYPE_F32, &error));
    expect_close(actual, expected, 1e-5F);
    free(actual.items);
    free(expected.items);
}

static void a_resumed_run_ends_the_same(void **) {
    Device *gpu = open_gpu(PLENTY);
    Outcome expected = finish(try_open(gpu, RECIPE, nullptr));
    Run *run = try_open(gpu, RECIPE, nullptr);
    assert_succeeds(try_train(run, 4), error);
    assert_false(run_finished(run));
    char *folder = format_text("%s", run->folder.path);
    run_close(run);
    expect_outcome(finish(try_open(gpu, RECIPE, folder)), expected, 0);
    free(folder);
    outcome_free(expected);
    device_close(gpu);
}

/* What a run takes with that batch, and without resident samples. */
static size_t bytes_for(int batch) {
    Device *gpu = open_gpu(PLENTY);
    char *keys = format_text("batch=%d max_batches=1 cache_mib=0", batch);
    Run *run = try_open(gpu, keys, nullptr);
    assert_succeeds(run, error);
    size_t bytes = PLENTY - watched_free_bytes();
    run_close(run);
    free(keys);
    device_close(gpu);
    return bytes;
}

static int number_after(const char *key) {
    assert_contains(error.message, key);
    return (int)strtol(strstr(error.message, key) + strlen(key), nullptr, 10);
}

static Run *try_sizes(Device *gpu, int batch, int subdivisions) {
    char *keys = format_text("batch=%d subdivisions=%d max_batches=1", batch, subdivisions);
    Run *run = try_open(gpu, keys, nullptr);
    free(keys);
    return run;
}

static void a_refusal_names_sizes_that_work(void **) {
    Device *gpu = open_gpu(bytes_for(1) * 8 / 7 + bytes_for(30) - bytes_for(1));
    assert_null(try_sizes(gpu, 60000, 1));
    assert_null(try_sizes(gpu, 600, 1));
    int subdivisions = number_after("subdivisions="), batch = number_after("batch=");
    assert_true(batch >= 15 && batch <= 30);
    assert_null(try_sizes(gpu, batch + 1, 1));
    outcome_free(finish(try_sizes(gpu, batch, 1)));
    outcome_free(finish(try_sizes(gpu, 600, subdivisions)));
    device_close(gpu);

    gpu = open_gpu(bytes_for(1) - 1);
    assert_null(try_sizes(gpu, 4, 1));
    assert_contains(error.message, "no batch fits");
    device_close(gpu);
}

static void prediction_takes_a_batch_that_fits(void **) {
    Device *gpu = open_gpu(bytes_for(8));
    Dataset *dataset = open_scratch_dataset("data");
    Model *model =
        model_start(config_parse("[net]\n" NET, "test.cfg", &error), dataset, nullptr, gpu, &error);
    assert_succeeds(model, error);
    assert_int_equal(room_for_prediction(model->net, gpu, 2), 2);
    int batch = room_for_prediction(model->net, gpu, 1 << 20);
    assert_succeeds(net_plan(model->net, NET_PREDICT, batch, &error), error);
    assert_false(net_plan(model->net, NET_PREDICT, 2 * batch, &error));
    model_destroy(model);
    dataset_close(dataset);
    device_close(gpu);
}

static void expect_no_garbage(const char *path) {
    Values weights = saved_weights(path);
    for (int64_t i = 0; i < weights.count; i++)
        assert_true(fabsf(weights.items[i]) < 10); /* four GARBAGE bytes are 48.6 */
    free(weights.items);
}

/* It fails at each wait in turn, until the run gets through. */
static void a_failing_gpu_leaves_only_good_models(void **) {
    int waits = 0;
    for (bool trained = false; !trained; waits++) {
        Device *gpu = open_gpu(PLENTY);
        Run *run = try_open(gpu, "batch=10 epochs=2 ema_alpha=.5", nullptr);
        watch.waits_left = waits;
        trained = try_train(run, 0);
        if (!trained)
            assert_string_equal(error.message, "the GPU fell over");
        assert_true(trained == (watch.waits_left >= 0));
        expect_no_garbage(run->folder.last);
        if (path_exists(run->folder.best))
            expect_no_garbage(run->folder.best);
        run_close(run);
        device_close(gpu);
    }
    assert_true(waits > 10);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resident_and_streamed_runs_end_like_the_cpus),
        cmocka_unit_test(resident_validation_averages_with_the_mirror_image),
        cmocka_unit_test(a_resumed_run_ends_the_same),
        cmocka_unit_test(a_refusal_names_sizes_that_work),
        cmocka_unit_test(prediction_takes_a_batch_that_fits),
        cmocka_unit_test(a_failing_gpu_leaves_only_good_models),
    };
    return cmocka_run_group_tests(tests, write_data, nullptr);
}
