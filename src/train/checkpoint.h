/* last.safetensors: a model file that also holds all that an exact resume needs. */
#pragma once

#include "train/run.h"

/*
 * Brings the weights to be evaluated and saved into the net: the average, if there is one, with batch-norm
 * statistics measured for it. The net must be planned for training. The second call undoes it.
 */
bool checkpoint_present(Run *run, Error *error);
void checkpoint_withdraw(Run *run);

/* Only between those two. */
bool checkpoint_save(const Run *run, Error *error);

/* Reads the step and the history, which say how to set up the rest. */
bool checkpoint_read_history(const Safetensors *file, int64_t *steps, History *history, Error *error);
/* For a run whose model was restored from the checkpoint. */
bool checkpoint_read_optimizer(Run *run, Error *error);

/* The average of no steps is the weights themselves. */
void checkpoint_start_average(Run *run);

/* Copies the presented model as the best one, for checkpoint_save_kept to write if there is one. */
bool checkpoint_keep_best(Run *run, Error *error);
bool checkpoint_save_kept(Run *run, Error *error);
