#include "train/checkpoint.h"

#include "base/numbers.h"
#include "tasks/model_store.h"

#include <stdlib.h>
#include <string.h>

enum { STATISTICS_SAMPLES = 2048, BUFFER_COUNT = 4 };
static const char HISTORY_KEY[] = "training";

static float *average_of(const Run *run) {
    return optimizer_state(run->stepper.optimizer).average;
}

void checkpoint_start_average(Run *run) {
    const Parameters *parameters = net_parameters(run->model->net);
    if (average_of(run))
        memcpy(average_of(run), parameters->values, (size_t)parameters->floats * sizeof(float));
}

static void swap_floats(float *one, float *other, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float value = one[i];
        one[i] = other[i];
        other[i] = value;
    }
}

/* Training's own statistics are put aside too: its sums are centred on them, so they affect its rounding. */
static void swap_average(Run *run) {
    const Parameters *parameters = net_parameters(run->model->net);
    float *average = average_of(run);
    for (const Parameter *parameter = parameters->list; parameter < parameters->list + parameters->count;
         parameter++)
        if (parameter->rate != 0 || parameter->role == PARAMETER_STATISTIC)
            swap_floats(parameters->values + parameter->offset, average + parameter->offset,
                        parameter->count);
}

/* Whether there are any. */
static bool reset_statistics(const Parameters *parameters) {
    bool any = false;
    for (const Parameter *parameter = parameters->list; parameter < parameters->list + parameters->count;
         parameter++) {
        if (parameter->role != PARAMETER_STATISTIC)
            continue;
        for (int64_t i = 0; i < parameter->count; i++)
            parameters->values[parameter->offset + i] = parameter->start;
        any = true;
    }
    return any;
}

/* An average of weights has other activations than any of them had, so their statistics will not do. */
static bool measure_statistics(Run *run, Error *error) {
    const Stepper *stepper = &run->stepper;
    if (!reset_statistics(net_parameters(stepper->net)))
        return true;
    int64_t passes =
        divide_up(MIN(run_samples(run), STATISTICS_SAMPLES), settings_pass_size(&stepper->settings));
    net_send(stepper->net, CARGO_VALUES);
    for (int64_t index = 0; index < passes; index++) {
        if (!stepper->fill(stepper->context, index, error))
            return false;
        Pass pass = {.seed = (uint64_t)stepper->settings.seed, .index = (uint64_t)index};
        net_send(stepper->net, CARGO_BATCH);
        net_draw_keys(stepper->net, &pass);
        net_queue_forward(stepper->net, &pass);
        if (!net_wait(stepper->net, error))
            return false;
    }
    net_fetch(stepper->net, CARGO_VALUES);
    return net_wait(stepper->net, error);
}

/* It swaps even after a failure, since checkpoint_withdraw swaps back. */
bool checkpoint_present(Run *run, Error *error) {
    bool fetched = stepper_fetch(&run->stepper, error);
    if (!average_of(run))
        return fetched;
    swap_average(run);
    return fetched && (run->stepper.steps == 0 || measure_statistics(run, error));
}

void checkpoint_withdraw(Run *run) {
    if (average_of(run))
        swap_average(run);
}

bool checkpoint_keep_best(Run *run, Error *error) {
    const Parameters *parameters = net_parameters(run->model->net);
    size_t bytes = (size_t)parameters->floats * sizeof(float);
    if (!pages_reserve(&run->unsaved_best, bytes, "the best model", error))
        return false;
    memcpy(run->unsaved_best.data, parameters->values, bytes);
    return true;
}

bool checkpoint_save_kept(Run *run, Error *error) {
    const Parameters *parameters = net_parameters(run->model->net);
    if (!run->unsaved_best.data)
        return true;
    swap_floats(parameters->values, run->unsaved_best.data, parameters->floats);
    bool saved = model_save(run->model, run->folder.best, nullptr, error);
    swap_floats(parameters->values, run->unsaved_best.data, parameters->floats);
    pages_release(&run->unsaved_best);
    return saved;
}

static void list_buffers(const Run *run, ParameterBuffer buffers[BUFFER_COUNT]) {
    OptimizerState state = optimizer_state(run->stepper.optimizer);
    buffers[0] = (ParameterBuffer){"optimizer/first_moment/", .flat = state.first_moment};
    buffers[1] = (ParameterBuffer){"optimizer/second_moment/", .flat = state.second_moment};
    buffers[2] = (ParameterBuffer){"optimizer/max_second_moment/", .flat = state.max_second_moment};
    /* While the average is presented, its buffer holds the weights that it stands in for. */
    buffers[3] = (ParameterBuffer){"optimizer/unaveraged/", state.average, .with_statistics = true};
}

bool checkpoint_save(const Run *run, Error *error) {
    const History *history = &run->history;
    json_t *object =
        json_pack("{sI s[fI] s[fI] sI sI so sO}", "steps", (json_int_t)run->stepper.steps, "epoch_loss",
                  history->epoch_loss.sum, (json_int_t)history->epoch_loss.count, "recent_loss",
                  history->recent_loss.sum, (json_int_t)history->recent_loss.count, "reviewed_step",
                  (json_int_t)history->reviewed_step, "best_step", (json_int_t)history->best_step, "best",
                  evaluation_json(&history->best), "overrides", history->overrides);
    char *text = json_dumps(object, JSON_COMPACT);
    ParameterBuffer buffers[BUFFER_COUNT];
    list_buffers(run, buffers);
    ModelExtras extras = {buffers, BUFFER_COUNT, &(Metadata){HISTORY_KEY, text}, 1};
    bool saved = model_save(run->model, run->folder.last, &extras, error);
    free(text);
    json_decref(object);
    return saved;
}

/* The scores' names stay the object's. */
static Evaluation evaluation_from_json(json_t *object) {
    Evaluation evaluation = {};
    const char *key = nullptr;
    json_t *value = nullptr;
    json_object_foreach(object, key, value) {
        if (strcmp(key, "samples") == 0)
            evaluation.samples = json_integer_value(value);
        else if (strcmp(key, "loss") == 0)
            evaluation.loss = json_number_value(value);
        else if (evaluation.score_count < MAX_SCORES)
            evaluation.scores[evaluation.score_count++] = (Score){key, json_number_value(value)};
    }
    return evaluation;
}

static int64_t integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static Mean mean_at(const json_t *object, const char *key) {
    const json_t *pair = json_object_get(object, key);
    return (Mean){json_number_value(json_array_get(pair, 0)), json_integer_value(json_array_get(pair, 1))};
}

bool checkpoint_read_history(const Safetensors *file, int64_t *steps, History *history, Error *error) {
    const char *text = safetensors_metadata(file, HISTORY_KEY);
    json_t *stored = text ? json_loads(text, 0, nullptr) : nullptr;
    *steps = integer_at(stored, "steps");
    *history = (History){.epoch_loss = mean_at(stored, "epoch_loss"),
                         .recent_loss = mean_at(stored, "recent_loss"),
                         .reviewed_step = integer_at(stored, "reviewed_step"),
                         .best_step = integer_at(stored, "best_step"),
                         .best = evaluation_from_json(json_object_get(stored, "best")),
                         .overrides = json_incref(json_object_get(stored, "overrides")),
                         .stored = stored};
    if (!json_is_array(history->overrides) || *steps < 0)
        return FAIL_AT(error, (Place){.file = safetensors_path(file)},
                       "this model holds no training state; start a new run from it with --weights");
    return true;
}

bool checkpoint_read_optimizer(Run *run, Error *error) {
    ParameterBuffer buffers[BUFFER_COUNT];
    list_buffers(run, buffers);
    for (int i = 0; i < BUFFER_COUNT; i++)
        if (!model_read_buffer(run->model, buffers[i], error))
            return false;
    checkpoint_withdraw(run);
    return true;
}
