/* Nets whose output is plain values. With a loss they learn to give those of arrays; without, they only
 * predict. */
#include "tasks/feed.h"

static bool check(const Model *model, Error *error) {
    (void)model;
    (void)error;
    return true;
}

static bool evaluate(Model *model, const EvaluationSetup *setup, Evaluation *evaluation, Error *error) {
    *evaluation = (Evaluation){0};
    return feed_evaluate(model, setup, NULL, evaluation, error);
}

static void predict(const Model *model, int row, const PredictionSettings *settings, json_t *result) {
    (void)settings;
    json_object_set_new(result, "values", output_json(model, net_output_count(model->net) - 1, row));
}

const TaskType plain_task = {
    .check = check,
    .fill_batch = feed_fill_batch,
    .invent_targets = feed_invent_targets,
    .evaluate = evaluate,
    .predict = predict,
};
