/* How long a run is. Training is an endless stream of full batches, so an epoch may end inside one. */
#pragma once

#include "train/settings.h"

/* The step that completes this many passes over the training set. */
int64_t epoch_end(int64_t epochs, int64_t samples, int batch);

/* The length that a cfg was written for: take it before the overrides replace it. */
typedef struct {
    double epochs, max_batches, min_batches;
} WrittenLength;

WrittenLength length_as_written(const Section *net);
double length_in_steps(WrittenLength length, int64_t samples, int batch);

/*
 * Leaves one of epochs and max_batches in [net], and reads the settings, with max_batches filled in. A length
 * from the command line scales the keys that count updates, but not those overridden too.
 */
bool length_resolve(Section *net, WrittenLength written, int64_t samples, TrainSettings *settings,
                    Error *error);

/* Whether the key gives the length, or is scaled with it. */
bool key_gives_length(const char *key);
bool key_follows_length(const char *key);
