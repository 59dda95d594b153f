/* Classification: the net gives each sample one score for each class. */
#include "base/memory.h"
#include "base/numbers.h"
#include "formats/json.h"
#include "tasks/automatic.h"
#include "tasks/feed.h"

#include <stdlib.h>

static int class_count(const Model *model) {
    return (int)shape_sample_count(net_output_shape(model->net));
}

static bool check(const Model *model, Error *error) {
    Shape output = net_output_shape(model->net);
    int classes = model->classes.count;
    if (classes == 0 || (shape_sample_count(output) == classes && shape_channels(output) == classes))
        return true;
    const Entry *head = head_size_entry(model->config);
    if (head && shape_channels(output) != classes &&
        strtol(head->value, nullptr, 10) == shape_channels(output))
        return FAIL_AT(error, head->place, "%s=%s, but the data has %d classes; write %s=%d or %s=classes",
                       head->key, head->value, classes, head->key, classes, head->key);
    return FAIL_AT(error, model->config->sections[model->config->section_count - 1].place,
                   "the net's output is %s, but a classifier needs one score for each of the %d classes; "
                   "end it with [connected] output=classes, or with filters=classes and [avgpool]",
                   shape_text(output).text, classes);
}

/* Ties go to the lower index, so that evaluation and prediction agree. */
static bool outranks(const float *scores, int a, int b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

static bool in_top(const float *scores, int classes, int label, int top) {
    int ahead = 0;
    for (int other = 0; other < classes; other++)
        ahead += outranks(scores, other, label);
    return ahead < top && !isnan(scores[label]);
}

static void score(const Model *model, int row, const Sample *sample, Score *scores) {
    int classes = class_count(model);
    const float *output = net_output(model->net) + (int64_t)row * classes;
    scores[0].value += in_top(output, classes, sample->label, 1);
    scores[1].value += in_top(output, classes, sample->label, 5);
}

static bool evaluate(Model *model, const EvaluationSetup *setup, Evaluation *evaluation, Error *error) {
    *evaluation = (Evaluation){.scores = {{"accuracy"}, {"top5"}}, .score_count = 2};
    return feed_evaluate(model, setup, score, evaluation, error);
}

static int compare_classes(const void *left, const void *right, void *scores) {
    int a = *(const int *)left, b = *(const int *)right;
    return outranks(scores, b, a) - outranks(scores, a, b);
}

static json_t *class_name(const Model *model, int index) {
    return model->classes.count ? json_string(model->classes.items[index]) : json_sprintf("%d", index);
}

static void predict(const Model *model, int row, const PredictionSettings *settings, json_t *result) {
    int classes = class_count(model);
    const float *scores = net_output(model->net) + (int64_t)row * classes;
    int *order = allocate((size_t)classes, sizeof *order);
    for (int i = 0; i < classes; i++)
        order[i] = i;
    qsort_r(order, (size_t)classes, sizeof *order, compare_classes, (void *)scores);
    json_t *best = json_array();
    for (int i = 0; i < MIN(settings->top, classes); i++)
        json_array_append_new(best, json_pack("{s:o, s:i, s:o}", "name", class_name(model, order[i]), "index",
                                              order[i], "score", json_measure(scores[order[i]])));
    json_object_set_new(result, "classes", best);
    free(order);
}

const TaskType classify_task = {
    .check = check,
    .fill_batch = feed_fill_batch,
    .invent_targets = feed_invent_targets,
    .evaluate = evaluate,
    .predict = predict,
};
