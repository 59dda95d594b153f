/* Classification: the net gives each sample one score for each class. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "formats/json.h"
#include "tasks/automatic.h"
#include "tasks/task.h"

#include <stdlib.h>
#include <string.h>

static int class_count(const Model *model) {
    return (int)shape_sample_count(net_output_shape(model->net));
}

/* The data fills one input and one loss, and each sample needs a row of the output to itself. */
static bool check_ports(const Model *model, Error *error) {
    Net *net = model->net;
    const Section *layers = model->config->sections + 1;
    if (net_input_count(net) > 1)
        return FAIL_AT(error, layers[net_input_at(net, 1).layer].place,
                       "the data has nothing for a further input; remove this [input]");
    for (int i = 0; i < net_output_count(net) - 1; i++)
        if (net_output_at(net, i).is_loss)
            return FAIL_AT(error, layers[net_output_at(net, i).layer].place,
                           "the data has targets only for a loss that is the last layer; remove this one");
    size_t bytes;
    if (!net_measure(net, NET_PREDICT, 2, &bytes, error))
        return false;
    if (shape_batch(net_output_shape(net)) != 2)
        return FAIL_AT(error, layers[net_layer_count(net) - 1].place,
                       "the net's output does not have a row for each sample; keep the batch on axis 0");
    return net_measure(net, NET_PREDICT, 1, &bytes, error);
}

static bool check(const Model *model, Error *error) {
    if (model->classes.count > 0 && !check_ports(model, error))
        return false;
    Shape output = net_output_shape(model->net);
    int classes = model->classes.count;
    if (classes == 0 || (shape_sample_count(output) == classes && shape_channels(output) == classes))
        return true;
    const Entry *head = head_size_entry(model->config);
    if (head && shape_channels(output) != classes && strtol(head->value, NULL, 10) == shape_channels(output))
        return FAIL_AT(error, head->place, "%s=%s, but the data has %d classes; write %s=%d or %s=classes",
                       head->key, head->value, classes, head->key, classes, head->key);
    return FAIL_AT(error, model->config->sections[model->config->section_count - 1].place,
                   "the net's output is %s, but a classifier needs one score for each of the %d classes; "
                   "end it with [connected] output=classes, or with filters=classes and [avgpool]",
                   shape_text(output).text, classes);
}

/* As in darknet, the true class keeps 1 - eps, and the others share eps. Mixed targets stay mixed. */
static void smooth_targets(float *targets, int rows, int classes, float eps) {
    if (eps == 0 || classes < 2)
        return;
    float share = eps / (float)(classes - 1);
    for (int64_t i = 0; i < (int64_t)rows * classes; i++)
        targets[i] = targets[i] * (1 - eps) + (1 - targets[i]) * share;
}

static Batch planned_batch(const Model *model) {
    return (Batch){.inputs = net_input(model->net),
                   .targets = net_targets(model->net),
                   .size = shape_batch(net_input_shape(model->net))};
}

static bool fill_batch(Model *model, Loader *loader, int64_t position, Error *error) {
    Batch batch = planned_batch(model);
    if (!loader_fill(loader, position, &batch, error))
        return false;
    smooth_targets(batch.targets, batch.count, class_count(model), model->settings.label_smooth_eps);
    return true;
}

static void invent_targets(Model *model, uint64_t seed) {
    Batch batch = planned_batch(model);
    int classes = class_count(model);
    Random random = random_stream(seed, RANDOM_SYNTHETIC, 1);
    memset(batch.targets, 0, (size_t)batch.size * (size_t)classes * sizeof(float));
    for (int64_t row = 0; row < batch.size; row++)
        batch.targets[row * classes + random_below(&random, classes)] = 1;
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

typedef struct {
    int64_t samples, top1, top5;
    double loss;
} Tally;

static void tally_batch(const Model *model, const Split *split, const Batch *batch, Tally *tally) {
    int classes = class_count(model);
    for (int row = 0; row < batch->count; row++) {
        const float *scores = net_output(model->net) + (int64_t)row * classes;
        int label = split->samples[batch->samples[row]].label;
        tally->top1 += in_top(scores, classes, label, 1);
        tally->top5 += in_top(scores, classes, label, 5);
        tally->loss += net_losses(model->net)[row];
    }
    tally->samples += batch->count;
}

static bool evaluate(Model *model, const EvaluationSetup *setup, Evaluation *evaluation, Error *error) {
    int total = setup->split->count;
    if (!net_plan(model->net, NET_PREDICT, CLAMP(total, 1, setup->batch), error))
        return false;
    Batch batch = planned_batch(model);
    batch.samples = allocate((size_t)batch.size, sizeof *batch.samples);
    Tally tally = {0};
    bool loaded = true;
    for (int64_t position = 0; position < total; position += batch.size) {
        loaded = loader_fill(setup->loader, position, &batch, error);
        if (!loaded)
            break;
        net_forward(model->net, &(Pass){.scored = true});
        tally_batch(model, setup->split, &batch, &tally);
        if (setup->proceed && !setup->proceed(setup->context, MIN(position + batch.size, total), total))
            break;
    }
    free(batch.samples);
    double samples = (double)MAX(tally.samples, 1);
    *evaluation = (Evaluation){
        .samples = tally.samples,
        .loss = tally.loss / samples,
        .scores = {{"accuracy", (double)tally.top1 / samples}, {"top5", (double)tally.top5 / samples}},
        .score_count = 2,
    };
    return loaded;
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
    .fill_batch = fill_batch,
    .invent_targets = invent_targets,
    .evaluate = evaluate,
    .predict = predict,
};
