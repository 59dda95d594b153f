/* The training loop: step, and now and then review, which is to validate, log and save. */
#include "base/clock.h"
#include "base/numbers.h"
#include "formats/json.h"
#include "tasks/model_store.h"
#include "train/checkpoint.h"
#include "train/schedule.h"

#include <inttypes.h>
#include <math.h>

enum { STEPS_PER_ROW = 50, STEPS_BETWEEN_REVIEWS = 50, FEWEST_REVIEWS = 10 };
constexpr double CHECKPOINT_SECONDS = 600;
constexpr double ACCELERATOR_SAVING_GAP = 10;

static int64_t whole_epochs(const Run *run, int64_t step) {
    return step * run->stepper.settings.batch / run_samples(run);
}

static bool ends_epoch(const Run *run, int64_t step) {
    return step > 0 && whole_epochs(run, step) > whole_epochs(run, step - 1);
}

double run_epochs(const Run *run) {
    const TrainSettings *settings = &run->stepper.settings;
    int64_t step = run->stepper.steps;
    if (step == settings->max_batches && settings->epochs)
        return settings->epochs;
    return ends_epoch(run, step) ? (double)whole_epochs(run, step)
                                 : (double)step * settings->batch / run_samples(run);
}

json_t *run_epochs_json(const Run *run) {
    double epochs = run_epochs(run);
    return epochs == floor(epochs) ? json_integer((json_int_t)epochs) : json_real(epochs);
}

/* One, unless epochs are so short that validating and saving after each would take much of the time. */
static int64_t epochs_between_reviews(const Run *run) {
    const TrainSettings *settings = &run->stepper.settings;
    int64_t samples = MAX((int64_t)STEPS_BETWEEN_REVIEWS * settings->batch,
                          (int64_t)2 * run->dataset->splits[SPLIT_VALIDATION].count);
    int64_t epochs =
        MIN(divide_up(samples, run_samples(run)), whole_epochs(run, settings->max_batches) / FEWEST_REVIEWS);
    return MAX(epochs, 1);
}

static bool review_is_due(const Run *run) {
    int64_t step = run->stepper.steps;
    int64_t epochs = epochs_between_reviews(run);
    return step > run->history.reviewed_step &&
           (step == run->stepper.settings.max_batches ||
            whole_epochs(run, step) / epochs > whole_epochs(run, step - 1) / epochs);
}

bool run_finished(const Run *run) {
    int64_t left = run->stepper.settings.max_batches - run->stepper.steps;
    return left < 0 || (left == 0 && !review_is_due(run));
}

static bool diverged(const Run *run, const char *what, Error *error) {
    return FAIL(error,
                "training diverged at step %" PRId64 ": %s is not finite. The files in %s are from before "
                "that; try a lower learning_rate or a longer burn_in",
                run->stepper.steps, what, run->folder.path);
}

static bool log_row(Run *run, Mean loss, const Evaluation *validation, Error *error) {
    const Stepper *stepper = &run->stepper;
    json_t *row = json_pack("{sI so so so}", "step", (json_int_t)stepper->steps, "epoch",
                            run_epochs_json(run), "train_loss", json_measure(mean_value(loss)),
                            "learning_rate", json_measure(schedule_rate(&stepper->settings, stepper->steps)));
    if (validation)
        json_object_set_new(row, "validation", evaluation_json(validation));
    return run_folder_log(&run->folder, row, error);
}

static void mean_add(Mean *mean, double value, bool afresh) {
    *mean = afresh ? (Mean){value, 1} : (Mean){mean->sum + value, mean->count + 1};
}

static bool take_step(Run *run, const RunObserver *observer, Error *error) {
    int64_t before = run->stepper.steps;
    StepResult result;
    if (!stepper_step(&run->stepper, &result, error))
        return false;
    if (!result.finite)
        return diverged(run, isfinite(result.loss) ? "a weight" : "the loss", error);
    mean_add(&run->history.epoch_loss, result.loss, ends_epoch(run, before));
    mean_add(&run->history.recent_loss, result.loss, before % STEPS_PER_ROW == 0);
    observer->stepped(observer->context, run, &result);
    bool logs = run->stepper.steps % STEPS_PER_ROW == 0 && !review_is_due(run);
    return !logs || log_row(run, run->history.recent_loss, nullptr, error);
}

/* The update watches the weights, but batch-norm statistics can overflow too. */
static bool present(Run *run, Error *error) {
    if (!checkpoint_present(run, error))
        return false;
    const Parameters *parameters = net_parameters(run->model->net);
    return all_finite(parameters->values, parameters->floats) ||
           diverged(run, "a batch-norm statistic", error);
}

static bool write_checkpoint(Run *run, Error *error) {
    bool saved = checkpoint_save_kept(run, error) && checkpoint_save(run, error);
    run->saved_at = clock_seconds();
    return saved;
}

/* Saves between reviews. Until there has been one, this is also the best model there is. */
static bool save(Run *run, Error *error) {
    bool saved = present(run, error) &&
                 (run->history.best_step > 0 || model_save(run->model, run->folder.best, nullptr, error)) &&
                 write_checkpoint(run, error);
    checkpoint_withdraw(run);
    return saved;
}

static bool proceed(void *observer, [[maybe_unused]] int64_t done, [[maybe_unused]] int64_t total) {
    return !*((const RunObserver *)observer)->stop;
}

static bool validate(Run *run, const RunObserver *observer, Evaluation *evaluation, Error *error) {
    RunObserver context = *observer;
    EvaluationSetup setup = {run->validation, &run->dataset->splits[SPLIT_VALIDATION],
                             settings_pass_size(&run->stepper.settings), proceed, &context};
    if (!run->model->task->evaluate(run->model, &setup, evaluation, error) ||
        !stepper_plan(&run->stepper, error))
        return false;
    return *observer->stop || isfinite(evaluation->loss) || diverged(run, "the validation loss", error);
}

static bool is_better(const Evaluation *candidate, const Evaluation *best) {
    double gain = candidate->scores[0].value - best->scores[0].value;
    return gain > 0 || (gain == 0 && candidate->loss < best->loss);
}

/* An accelerator's epoch can take less time than writing a model does. */
static bool saving_can_wait(const Run *run) {
    return run->stepper.device->accelerator && run->stepper.steps < run->stepper.settings.max_batches &&
           clock_seconds() - run->saved_at < ACCELERATOR_SAVING_GAP;
}

static bool note_best(Run *run, const Evaluation *validation, bool saves, Error *error) {
    run->history.best_step = run->stepper.steps;
    run->history.best = validation ? *validation : (Evaluation){};
    if (!saves)
        return checkpoint_keep_best(run, error);
    pages_release(&run->unsaved_best);
    return model_save(run->model, run->folder.best, nullptr, error);
}

/* The checkpoint comes last, so a run killed on the way does all this again, with the same result. */
static bool record_review(Run *run, const Evaluation *validation, bool saves, Error *error) {
    History *history = &run->history;
    if (!log_row(run, history->epoch_loss, validation, error))
        return false;
    bool is_best = validation ? history->best_step == 0 || is_better(validation, &history->best) : saves;
    if (is_best && !note_best(run, validation, saves, error))
        return false;
    history->reviewed_step = run->stepper.steps;
    return !saves || write_checkpoint(run, error);
}

/* A review that is asked to stop stays due, and is done when the run is resumed. */
static bool review(Run *run, const RunObserver *observer, Error *error) {
    Evaluation scores = {};
    Evaluation *validation = run->validation ? &scores : nullptr;
    bool saves = !saving_can_wait(run), presents = saves || validation;
    bool done =
        (!presents || present(run, error)) && (!validation || validate(run, observer, validation, error));
    if (done && !*observer->stop) {
        done = record_review(run, validation, saves, error);
        if (done)
            observer->reviewed(observer->context, run, validation);
    }
    if (presents)
        checkpoint_withdraw(run);
    return done;
}

bool run_train(Run *run, const RunObserver *observer, Error *error) {
    run->saved_at = clock_seconds();
    while (!run_finished(run)) {
        if (*observer->stop)
            return save(run, error);
        bool reviews = review_is_due(run);
        if (!reviews && clock_seconds() - run->saved_at < CHECKPOINT_SECONDS) {
            if (!take_step(run, observer, error))
                return false;
            continue;
        }
        if (!(reviews ? review(run, observer, error) : save(run, error)))
            return false;
    }
    return true;
}
