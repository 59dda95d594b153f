/* Fills batches on the thread pool. A batch's bytes depend on its position alone. */
#pragma once

#include "base/pool.h"
#include "data/augment.h"
#include "data/dataset.h"

typedef struct Loader Loader;

/* The data set and the pool must outlive the loader; the rest is copied. */
typedef struct {
    const Dataset *dataset;
    SplitKind split;
    Preprocessing preprocessing;
    DataSettings settings; /* with a cache_mib of 0 nothing is kept, which suits a single pass */
    Pool *pool;
} LoaderSetup;

/*
 * An endless stream: position p is sample order[p % N] of epoch p / N. An unreadable sample gets one notice,
 * and another takes its place; many of them are an error.
 */
Loader *loader_for_training(const LoaderSetup *setup, const Augmentation *augmentation, Error *error);

/*
 * The split in order, once. An unreadable sample is an error, or with `skip_unreadable` gets one notice and
 * is left out of its batch, unless all are unreadable.
 */
Loader *loader_for_evaluation(const LoaderSetup *setup, bool skip_unreadable, Error *error);

void loader_destroy(Loader *loader);

const Dataset *loader_dataset(const Loader *loader);
const Split *loader_split(const Loader *loader);

typedef struct {
    float *inputs;  /* net_input() */
    float *targets; /* net_targets(), or NULL: gets a distribution over the data set's classes in each row */
    int *samples;   /* or NULL: gets each row's index in the split, which leads to its label and name */
    int size;       /* the rows there is room for */
    int count;      /* gets the rows filled: all in training; in evaluation maybe fewer, or even none */
} Batch;

/* Loads positions `position` to `position + size - 1`, so the next batch is always at `position + size`. */
bool loader_fill(Loader *loader, int64_t position, Batch *batch, Error *error);
