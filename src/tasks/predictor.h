/* Runs a model on a stream of files, a batch at a time. Results come in the order of the files. */
#pragma once

#include "tasks/model.h"

typedef struct {
    const char *path;
    int sample;          /* its place in an array, or -1 */
    int row;             /* in the net's output, unless there is a problem */
    const char *problem; /* why there is no output, or null */
} Prediction;

typedef void PredictionHandler(void *context, const Prediction *prediction);

typedef struct Predictor Predictor;

Predictor *predictor_create(Model *model, Device *device, int batch, PredictionHandler *handler,
                            void *context);
void predictor_destroy(Predictor *predictor);

/*
 * Queues an image, each sample of an .npy file, or each image in a folder. An input that cannot be read goes
 * to the handler with its problem; these two fail only when the net cannot run.
 */
bool predictor_add(Predictor *predictor, const char *path, Error *error);
/* Handles whatever is still queued. */
bool predictor_flush(Predictor *predictor, Error *error);
