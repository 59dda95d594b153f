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

/* Other samples are plain values, which go in as they are. */
bool pipeline_reads_pictures(const Pipeline *pipeline);
/* The size in which a picture is kept: whole if it will be cropped at random, and otherwise the net's. */
Size pipeline_reduced_size(const Pipeline *pipeline, Size original);
bool pipeline_read_reduced(const Pipeline *pipeline, const Sample *sample, Image *picture, Error *error);
