/*
 * One sample's way into the net. Threads may share a pipeline.
 *
 *     decode -> reduce -> [cache] -> crop, turn -> colour -> normalise -> flip, shift -> cutout
 */
#pragma once

#include "data/cache.h"
#include "data/loader.h"

typedef struct {
    const Split *split;
    Preprocessing preprocessing;
    Augmentation augmentation;
    Cache *cache;
} Pipeline;

/* Checks that the samples suit the net and the augmentation. Only a success needs pipeline_close. */
bool pipeline_open(Pipeline *pipeline, const LoaderSetup *setup, const Augmentation *augmentation,
                   Error *error);
void pipeline_close(Pipeline *pipeline);

typedef struct {
    int index;     /* in the split */
    bool mirrored; /* if the augmentation flips at all */
} Showing;

/* `scratch` is as large as `input`. */
bool pipeline_run(const Pipeline *pipeline, Showing showing, Random *random, float *scratch, float *input,
                  Error *error);

void pipeline_read_ahead(const Pipeline *pipeline, int index);
