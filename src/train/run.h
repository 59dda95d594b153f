/* A training run, from a cfg and a data set to a folder of results: run_open -> run_train -> run_close */
#pragma once

#include "tasks/task.h"
#include "train/length.h"
#include "train/run_folder.h"
#include "train/step.h"

#include <signal.h>

typedef struct {
    Config *config;        /* with the overrides applied; the run takes it over */
    WrittenLength written; /* from before they were */
    const char *const *overrides;
    int override_count;
    const char *data;
    const char *out, *weights; /* may be null */
    bool resume;
    Device *device;
    void (*before_writing)(); /* until this is called, the process may end at once and leave no trace */
} RunRequest;

typedef struct {
    double sum;
    int64_t count;
} Mean;

/* What a checkpoint holds beside tensors. Random draws and the place in the data follow from the step. */
typedef struct {
    Mean epoch_loss, recent_loss;
    int64_t reviewed_step; /* the last after which the run was validated and saved */
    int64_t best_step;     /* 0 until there is a best model */
    Evaluation best;
    json_t *overrides; /* a resumed run keeps them */
    json_t *stored;    /* what all this was read from, if anything */
} History;

typedef struct {
    Dataset *dataset;
    DataSettings data_settings;
    Augmentation augmentation;
    Model *model;
    Loader *training, *validation; /* the second is null if there is no such split */
    Stepper stepper;
    History history;
    RunFolder folder;
    Pages unsaved_best; /* its values, if that model waits for the next checkpoint */
    double saved_at;    /* by clock_seconds */
} Run;

/* Does all that can be checked before the first step. A refused run leaves nothing behind. */
Run *run_open(const RunRequest *request, Error *error);
void run_close(Run *run);

typedef struct {
    void (*stepped)(void *context, const Run *run, const StepResult *result);
    void (*reviewed)(void *context, const Run *run, const Evaluation *validation /* or null */);
    void *context;
    const volatile sig_atomic_t *stop; /* once it is set, the run saves and returns */
} RunObserver;

bool run_train(Run *run, const RunObserver *observer, Error *error);

bool run_finished(const Run *run);
/* The passes over the training set so far: a whole number at the step that ends one. */
double run_epochs(const Run *run);
json_t *run_epochs_json(const Run *run);

static inline int run_samples(const Run *run) {
    return run->dataset->splits[SPLIT_TRAIN].count;
}

static inline double mean_value(Mean mean) {
    return mean.sum / (double)mean.count;
}
