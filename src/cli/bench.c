/* nnc bench: times training steps, or predictions, on a random batch that is already in memory. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/bench_layers.h"
#include "cli/command.h"
#include "formats/json.h"
#include "tasks/task.h"
#include "train/step.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    bool predict, bare, update, layers;
    int batch;
    float seconds;
} BenchFlags;

static const Option flags_table[] = {
    FLAG_OPTION(BenchFlags, predict, .help = "time prediction instead of training"),
    FLAG_OPTION(
        BenchFlags, bare,
        .help =
            "time the layers alone, which need no loss: the inputs get gradients, and there is no update"),
    FLAG_OPTION(BenchFlags, update, .help = "time the optimizer's update alone"),
    INT_OPTION(BenchFlags, batch, .min = 1, .fallback_help = "the cfg's, or 1 with --predict or --bare",
               .help = "samples in a step"),
    FLOAT_OPTION(BenchFlags, seconds, .fallback = 3, .min = 0, .max = 3600,
                 .help = "how long to time steps for, after warming up"),
    FLAG_OPTION(BenchFlags, layers, .help = "show each layer's time, GFLOP/s and GB/s"),
    END_OPTIONS,
};

enum { SEED = 1, MIN_WARM_UP_STEPS = 2, MIN_TIMED_STEPS = 3, MAX_TIMED_STEPS = 10 * 1000 * 1000 };
constexpr double WARM_UP_SHARE = 0.15;

/* An update costs the same at any rate. At this one, the net neither diverges nor learns its batch by heart.
 */
constexpr float IDLE_RATE = 1e-8F;

typedef struct {
    Model *model;
    Stepper stepper; /* its net is null when there is no update */
    bool training, scored, only_updates;
    int batch, passes;
} Bench;

static bool prepare_training(Bench *bench, const BenchFlags *flags, Device *device, Error *error) {
    Model *model = bench->model;
    Section *section = &model->config->sections[0];
    if (!net_has_loss(model->net))
        return FAIL_AT(error, ((Place){model->config->file, 0}),
                       "the net cannot train without a loss; end it with [softmax], or use --predict");
    if (flags->batch) {
        char *batch = format_text("%d", flags->batch);
        section_set(section, "batch", batch, (Place){"--batch", 0});
        free(batch);
    }
    TrainSettings settings;
    if (!train_settings_read(section, &settings, error))
        return false;
    settings.policy = POLICY_CONSTANT;
    settings.burn_in = 0;
    settings.learning_rate = IDLE_RATE;
    bench->batch = settings.batch;
    bench->passes = settings.subdivisions;
    if (!stepper_open(&bench->stepper, model->net, device, &settings, error))
        return false;
    model->task->invent_targets(model, SEED);
    return true;
}

/* From 0 to 1, or with `indices` whole numbers below that. */
static void fill_randomly(float *values, Shape shape, int indices, Random *random) {
    for (int64_t i = 0, count = values ? shape_count(shape) : 0; i < count; i++)
        values[i] = indices ? (float)random_below(random, indices) : random_uniform(random, 0, 1);
}

static bool prepare(Bench *bench, const BenchFlags *flags, Device *device, Error *error) {
    Net *net = bench->model->net;
    if (flags->update && (flags->predict || flags->bare || flags->layers))
        return FAIL(error, "--update runs no layers, so it does not go with --predict, --bare or --layers");
    if (!bench->model->file) {
        if (!net_allocate(net, error))
            return false;
        net_initialize(net, SEED);
    }
    bench->batch = MAX(flags->batch, 1);
    bench->passes = 1;
    bench->training = !flags->predict;
    bench->scored = flags->bare;
    bench->only_updates = flags->update;
    if (flags->predict || flags->bare
            ? !net_plan(net, flags->predict ? NET_PREDICT : NET_GRADIENTS, bench->batch, error)
            : !prepare_training(bench, flags, device, error))
        return false;
    Random random = random_stream(SEED, RANDOM_SYNTHETIC, 0);
    for (int i = 0; i < net_input_count(net); i++) {
        NetInput input = net_input_at(net, i);
        fill_randomly(input.values, input.shape, input.indices, &random);
    }
    for (int i = 0; flags->bare && i < net_output_count(net); i++) {
        NetOutput output = net_output_at(net, i);
        fill_randomly(output.gradient, output.shape, 0, &random);
        fill_randomly(output.targets, output.target_shape, 0, &random);
    }
    net_send(net, CARGO_BATCH | CARGO_VALUES);
    return net_wait(net, error);
}

static bool take_step(Bench *bench, Error *error) {
    Net *net = bench->model->net;
    Stepper *stepper = &bench->stepper;
    Pass pass = {.scored = bench->scored, .loss_scale = 1};
    if (!bench->training) {
        net_forward(net, &pass);
        return net_wait(net, error);
    }
    if (!stepper->net) {
        net_queue_forward(net, &pass);
        net_queue_backward(net, &pass);
        return net_wait(net, error);
    }
    StepResult result = {};
    if (!(bench->only_updates && stepper->steps > 0 ? stepper_update : stepper_step)(stepper, &result, error))
        return false;
    return result.finite || FAIL(error, "the loss is not finite at step %lld, so its time would mean nothing",
                                 (long long)stepper->steps);
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static bool time_steps(Bench *bench, double seconds, int min_steps, Timing *timing, Error *error) {
    double *times = nullptr, start = clock_seconds(), now = start;
    int count = 0;
    bool running = true;
    do {
        double before = now;
        running = take_step(bench, error);
        now = clock_seconds();
        APPEND(times, count, now - before);
    } while (running && (count < min_steps || (now - start < seconds && count < MAX_TIMED_STEPS)));
    qsort(times, (size_t)count, sizeof *times, compare_doubles);
    *timing = (Timing){
        .steps = count,
        .passes = bench->passes,
        .training = bench->training,
        .median_seconds = (times[count / 2] + times[(count - 1) / 2]) / 2,
        .mean_seconds = (now - start) / count,
    };
    free(times);
    return running;
}

/* Not from getrusage, whose peak includes that of the program which started this one. */
static double peak_rss_mib() {
    static const char KEY[] = "VmHWM:";
    Text status;
    Error no_proc;
    if (!text_load(&status, "/proc/self/status", 1 << 20, &no_proc))
        return NAN;
    const char *line = strstr(status.bytes, KEY);
    double peak = line ? strtod(line + strlen(KEY), nullptr) / 1024 : NAN;
    text_close(&status);
    return peak;
}

static void report(const Bench *bench, const Timing *timing, const Invocation *invocation) {
    const BenchFlags *flags = invocation->flags;
    const Device *device = invocation->device;
    const char *precision = device->precision == TYPE_BF16 ? "bf16" : "f32";
    double step_ms = timing->median_seconds * 1e3, rate = bench->batch / timing->median_seconds;
    if (invocation->json) {
        json_t *result =
            json_pack("{s:f, s:o, s:o, s:i, s:i, s:i, s:s, s:s}", "step_ms", step_ms, "samples_per_second",
                      json_measure(rate), "peak_rss_mib", json_measure(peak_rss_mib()), "batch", bench->batch,
                      "steps", timing->steps, "threads", pool_threads(device->pool), "isa", device->name,
                      "precision", precision);
        if (flags->layers)
            add_layer_times(bench->model->net, timing, result);
        print_json(result);
        return;
    }
    if (flags->layers)
        print_layer_times(bench->model->net, timing);
    printf(
        "%s, batch %d: %.3f ms a step, %.1f samples/s, %.1f MiB at peak (median of %d; %s, %s, %d threads)\n",
        flags->update      ? "update"
        : timing->training ? "train"
                           : "predict",
        bench->batch, step_ms, rate, peak_rss_mib(), timing->steps, device->name, precision,
        pool_threads(device->pool));
}

static bool measure(Bench *bench, const BenchFlags *flags, Timing *timing, Error *error) {
    if (!time_steps(bench, flags->seconds * WARM_UP_SHARE, MIN_WARM_UP_STEPS, timing, error))
        return false;
    if (flags->layers)
        net_start_timing(bench->model->net);
    return time_steps(bench, flags->seconds, MIN_TIMED_STEPS, timing, error);
}

static int run(const Invocation *invocation, Error *error) {
    Bench bench = {.model = open_cfg_or_model(invocation, error)};
    Timing timing;
    bool measured = bench.model && prepare(&bench, invocation->flags, invocation->device, error) &&
                    measure(&bench, invocation->flags, &timing, error);
    if (measured)
        report(&bench, &timing, invocation);
    stepper_close(&bench.stepper);
    model_destroy(bench.model);
    return measured ? STATUS_DONE : STATUS_FAILED;
}

const Command bench_command = {
    .name = "bench",
    .usage = "CFG|WEIGHTS [key=value ...] [--predict|--bare|--update] [--batch N] [--seconds S] [--layers]",
    .summary = "time training steps, or predictions, on a random batch",
    .flags = flags_table,
    .flags_size = sizeof(BenchFlags),
    .min_operands = 1,
    .max_operands = 1,
    .takes_overrides = true,
    .run = run,
};
