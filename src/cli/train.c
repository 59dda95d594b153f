/* nnc train */
#include "base/clock.h"
#include "base/file.h"
#include "base/numbers.h"
#include "cli/command.h"
#include "cli/progress.h"
#include "formats/json.h"
#include "train/run.h"
#include "train/schedule.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const char *out, *weights;
    bool resume;
} TrainFlags;

static const Option flags[] = {
    TEXT_OPTION(TrainFlags, out, .fallback_help = "runs/NAME, runs/NAME-2, ...", .help = "the run's folder"),
    TEXT_OPTION(TrainFlags, weights, .help = "start from this model or run folder, to fine-tune it"),
    FLAG_OPTION(TrainFlags, resume, .help = "continue the run in --out exactly where it stopped"),
    END_OPTIONS,
};

/* What this process has done of the run. */
typedef struct {
    bool quiet;
    int64_t first_step;
    double started;
    double last_event, step_seconds; /* steps include loading, but not validating or saving */
} Timing;

static volatile sig_atomic_t received_signal;

static void note_signal(int number) {
    received_signal = number;
}

static void catch_signals() {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* nohup's choice stands */
        sigaction(SIGHUP, &action, nullptr);
    /* Ctrl-C also ends a `tee` that reads the output, and that must not keep the run from saving. */
    signal(SIGPIPE, SIG_IGN);
}

static double samples_per_second(const Timing *timing, const Run *run) {
    double samples = (double)(run->stepper.steps - timing->first_step) * run->stepper.settings.batch;
    return samples > 0 ? samples / timing->step_seconds : 0;
}

static void show_step(void *context, const Run *run, const StepResult *result) {
    Timing *timing = context;
    double now = clock_seconds();
    timing->step_seconds += now - timing->last_event;
    timing->last_event = now;
    if (progress_is_due())
        progress_show(run->stepper.steps, "step %" PRId64 "  loss %.4f  rate %.1e%s  %.0f/s",
                      run->stepper.steps, mean_value(run->history.recent_loss), result->rate,
                      schedule_warming_up(&run->stepper.settings, run->stepper.steps) ? " (warm-up)" : "",
                      samples_per_second(timing, run));
}

static void show_review(void *context, const Run *run, const Evaluation *validation) {
    Timing *timing = context;
    timing->last_event = clock_seconds();
    if (timing->quiet)
        return;
    char *scores = validation ? evaluation_text(validation) : nullptr;
    bool best = validation && run->history.best_step == run->stepper.steps;
    progress_clear();
    fprintf(stderr, "epoch %.5g  %s  loss %.4f%s%s%s\n", run_epochs(run),
            duration_text(timing->last_event - timing->started).text, mean_value(run->history.epoch_loss),
            scores ? "  validation: " : "", scores ? scores : "", best ? "  (best)" : "");
    free(scores);
}

static void describe_loading(const Run *run) {
    size_t training = loader_device_bytes(run->training);
    size_t validation = run->validation ? loader_device_bytes(run->validation) : 0;
    if (training > 0)
        fprintf(stderr, "samples       kept and augmented on the GPU, %.0f MiB\n",
                ceil((double)(training + validation) / (1 << 20)));
    else
        fputs("samples       loaded and augmented on the CPU, and streamed to the GPU\n", stderr);
}

static void introduce(const Run *run, const Device *device) {
    const TrainSettings *settings = &run->stepper.settings;
    char *data = dataset_text(run->dataset);
    char *augmentation = augmentation_text(&run->augmentation);
    fprintf(stderr, "data          %s\n", data);
    if (run->model->classes.count > 0) {
        int *sizes = dataset_class_sizes(run->dataset);
        fputs("classes       ", stderr);
        print_classes(stderr, &run->model->classes, sizes);
        free(sizes);
    }
    fprintf(stderr, "augmentation  %s\n", augmentation);
    fprintf(stderr, "net           input %s, %" PRId64 " parameters\n",
            shape_text(net_input_shape(run->model->net)).text, count_parameters(run->model->net));
    fprintf(stderr, "length        %d steps of %d samples, %.3g epochs\n", settings->max_batches,
            settings->batch, (double)settings->max_batches * settings->batch / run_samples(run));
    fprintf(stderr, "device        %s, threads: %d\n", device->name, pool_threads(device->pool));
    if (device->accelerator)
        describe_loading(run);
    fprintf(stderr, "run           %s", run->folder.path);
    if (run->stepper.steps > 0)
        fprintf(stderr, ", resumed at step %" PRId64, run->stepper.steps);
    fputc('\n', stderr);
    free(augmentation);
    free(data);
}

static bool has_validated(const Run *run) {
    return run->validation && run->history.best_step > 0;
}

static json_t *result_json(const Run *run, const Timing *timing) {
    return json_pack("{so so sI so sf sf so so sb}", "run", json_text(run->folder.path), "weights",
                     json_text(run->folder.best), "steps", (json_int_t)run->stepper.steps, "epochs",
                     run_epochs_json(run), "seconds", clock_seconds() - timing->started, "samples_per_second",
                     samples_per_second(timing, run), "train_loss",
                     json_measure(mean_value(run->history.epoch_loss)), "validation",
                     has_validated(run) ? evaluation_json(&run->history.best) : json_null(), "finished",
                     run_finished(run));
}

static void print_result(const Run *run) {
    char *scores = has_validated(run) ? evaluation_text(&run->history.best) : nullptr;
    printf("%s  step %" PRId64 "%s%s\n", run->folder.best, run->history.best_step,
           scores ? "  validation: " : "", scores ? scores : "");
    free(scores);
}

static bool train_and_report(Run *run, const Invocation *invocation, Timing *timing, Error *error) {
    if (run_finished(run))
        notice("%s has finished its %" PRId64 " steps, so there is nothing to do; to extend it, add a larger "
               "epochs=N or max_batches=N",
               run->folder.path, run->stepper.steps);
    else if (!invocation->quiet)
        introduce(run, invocation->device);
    timing->first_step = run->stepper.steps;
    timing->last_event = clock_seconds();
    progress_start(run->stepper.steps, run->stepper.settings.max_batches, invocation->quiet);
    bool trained = run_train(run, &(RunObserver){show_step, show_review, timing, &received_signal}, error);
    progress_clear();
    if (!trained)
        return false;
    if (!run_finished(run))
        notice("stopped and saved at step %" PRId64 "; to go on, repeat the command with --out %s --resume",
               run->stepper.steps, run->folder.path);
    if (invocation->json)
        print_json(result_json(run, timing));
    else if (run_finished(run))
        print_result(run);
    return true;
}

static Run *open_run(const Invocation *invocation, Error *error) {
    const char *path = invocation->operands[0];
    Config *config = config_load(path, error);
    if (!config && path_exists(path) && is_model(path))
        error_set(
            error, (Place){path, 0},
            "not a cfg; train takes the cfg first, then the data, and a model to start from as --weights");
    if (!config)
        return nullptr;
    WrittenLength written = length_as_written(&config->sections[0]);
    if (!apply_overrides(config, invocation, error)) {
        config_destroy(config);
        return nullptr;
    }
    const TrainFlags *given = invocation->flags;
    RunRequest request = {.config = config,
                          .written = written,
                          .overrides = invocation->overrides,
                          .override_count = invocation->override_count,
                          .data = invocation->operands[1],
                          .out = given->out,
                          .weights = given->weights,
                          .resume = given->resume,
                          .device = invocation->device,
                          .before_writing = catch_signals};
    return run_open(&request, error);
}

static int train(const Invocation *invocation, Error *error) {
    Timing timing = {.quiet = invocation->quiet, .started = clock_seconds()};
    Run *run = open_run(invocation, error);
    bool done = run && train_and_report(run, invocation, &timing, error);
    run_close(run);
    if (!done)
        return STATUS_FAILED;
    return received_signal ? STATUS_SIGNAL + received_signal : STATUS_DONE;
}

const Command train_command = {
    .name = "train",
    .usage = "CFG DATA [key=value ...] [--out DIR] [--weights FILE] [--resume]",
    .summary = "train the net in CFG on DATA",
    .flags = flags,
    .flags_size = sizeof(TrainFlags),
    .min_operands = 2,
    .max_operands = 2,
    .takes_overrides = true,
    .run = train,
};
