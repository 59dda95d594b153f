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

/* `index` is in the split, and `scratch` is as large as `input`. */
bool pipeline_run(const Pipeline *pipeline, int index, Random *random, float *scratch, float *input,
                  Error *error);

void pipeline_read_ahead(const Pipeline *pipeline, int index);
