/* What a net is for: how its targets are made, how it is scored, and what its outputs say. */
#pragma once

#include "data/loader.h"
#include "tasks/model.h"

#include <jansson.h>

enum { MAX_SCORES = 4 };

typedef struct {
    const char *name; /* its field in JSON */
    double value;
} Score;

typedef struct {
    int64_t samples;
    double loss;
    Score scores[MAX_SCORES]; /* the first ranks models, higher being better; then the loss does */
    int score_count;
} Evaluation;

typedef struct {
    Loader *loader; /* from loader_for_evaluation */
    const Split *split;
    int batch;
    /* May be null. It is called after each batch, and false ends the evaluation with the scores so far. */
    bool (*proceed)(void *context, int64_t done, int64_t total);
    void *context;
} EvaluationSetup;

typedef struct {
    int top;
} PredictionSettings;

struct TaskType {
    /* Whether the net's output suits the model's data. */
    bool (*check)(const Model *model, Error *error);
    /* Fills the planned net's input and targets from that position of a training loader. */
    bool (*fill_batch)(Model *model, Loader *loader, int64_t position, Error *error);
    /* Fills the planned net's targets with random ones. */
    void (*invent_targets)(Model *model, uint64_t seed);
    /* Plans the net for prediction, and leaves it so. The net must have a loss. */
    bool (*evaluate)(Model *model, const EvaluationSetup *setup, Evaluation *evaluation, Error *error);
    /* Adds the fields of `nnc predict --json` for one row of the net's output. */
    void (*predict)(const Model *model, int row, const PredictionSettings *settings, json_t *result);
};

extern const TaskType classify_task;
extern const TaskType plain_task; /* for a net without a loss, or without classes */

/* One row of one of the net's outputs, as a list in PyTorch's order. */
json_t *output_json(const Model *model, int output, int row);

/* The fields of `nnc eval --json`. */
json_t *evaluation_json(const Evaluation *evaluation);
/* Such as "loss 0.2134, accuracy 92.51%, top5 99.87%". The caller frees it. */
char *evaluation_text(const Evaluation *evaluation);
