/* A net, with all that gives its inputs and outputs a meaning. */
#pragma once

#include "data/dataset.h"
#include "data/preprocess.h"
#include "formats/safetensors.h"
#include "net/net.h"

typedef struct {
    int max_size;
    float label_smooth_eps;
    bool classify, mirror_average;
} ModelSettings;

/* The [net] keys of those names. */
extern const Option model_options[];

typedef struct TaskType TaskType;

typedef struct {
    Config *config; /* with the automatic values written in; it is saved as it stands */
    ModelSettings settings;
    Names classes; /* none when there was no data, or it had no labels */
    Preprocessing preprocessing;
    uint64_t data_fingerprint; /* of the set that it learns from */
    const TaskType *task;
    Net *net;
    Safetensors *file; /* where it came from, if it was restored */
} Model;

/*
 * Builds the net without allocating it. Automatic values follow from the data; with null data they get
 * stand-ins, and a notice. The config is the model's from here on, even on failure.
 */
Model *model_create(Config *config, const Dataset *dataset, Device *device, Error *error);

/*
 * The same, allocated and ready for step one. The weights come from the cfg's seed or, to fine-tune, from the
 * model or run folder at `weights`, whose input also stands in for the data's. A head whose classes differ is
 * reset, with a notice; any other misfit is an error.
 */
Model *model_start(Config *config, const Dataset *dataset, const char *weights, Device *device, Error *error);

void model_destroy(Model *model);

/* Copies one row of one of the net's outputs, in PyTorch's order. */
void model_read_output(const Model *model, int output, int row, float *values);

/* Renumbers the data's labels to match the model's classes. */
bool model_match_classes(const Model *model, Dataset *dataset, Error *error);

/* The last step of making a model: builds the net from a resolved config, and checks that it suits the task.
 */
bool model_build(Model *model, Device *device, Error *error);
