/* Nets whose output is plain values. With a loss they learn to give those of arrays; without, they only
 * predict. */
#include "tasks/feed.h"

static bool check(const Model *, Error *) {
    return true;
}

static bool evaluate(Model *model, const EvaluationSetup *setup, Evaluation *evaluation, Error *error) {
    *evaluation = (Evaluation){};
    return feed_evaluate(model, setup, nullptr, evaluation, error);
}

static void predict(const Model *model, int row, const PredictionSettings *, json_t *result) {
    json_object_set_new(result, "values", output_json(model, net_output_count(model->net) - 1, row));
}

const TaskType plain_task = {
    .check = check,
    .fill_batch = feed_fill_batch,
    .invent_targets = feed_invent_targets,
    .evaluate = evaluate,
    .predict = predict,
};
