/*
 * Fills a net's inputs and targets from data. The first input takes the samples, and each [input] the array
 * of its name. A loss takes the array of its name too or, if there is none, the labels or the values of y.
 */
#pragma once

#include "tasks/task.h"

/* Opens the data with the arrays that are named after the cfg's layers. */
Dataset *feed_open_data(const Config *config, bool unlabelled, const char *path, Error *error);

/* Whether the loader's split has all that the net takes. `augmentation` is null outside training. */
bool feed_check(const Model *model, const Loader *loader, const Augmentation *augmentation, Error *error);

/* Whether an array's samples suit an input other than the first, and one of them on its way into a row. */
bool feed_check_input(const Model *model, int input, const Npy *array, Error *error);
bool feed_read_input(const Model *model, int input, const Npy *array, int sample, int row, Error *error);

/* Whether the inputs that take indices have valid ones in this row. */
bool feed_check_indices(const Model *model, int row, Error *error);

/* Keeps the loader's samples on an accelerator, if they fit in half of the memory that the plans have left.
 */
bool feed_move_to_device(const Model *model, Loader *loader, Device *device, int batch, Error *error);

/* The TaskType functions of those names. */
bool feed_fill_batch(Model *model, Loader *loader, int64_t position, Error *error);
void feed_invent_targets(Model *model, uint64_t seed);

/* Adds to `scores` what the sample in this row of the net's output earns. */
typedef void Scorer(const Model *model, int row, const Sample *sample, Score *scores);

/* Gives the mean loss, and the means of the scores, which the caller has named. `scorer` may be null. */
bool feed_evaluate(Model *model, const EvaluationSetup *setup, Scorer *scorer, Evaluation *evaluation,
                   Error *error);
