/* Fills batches on the thread pool. A batch's bytes depend on its position alone. */
#pragma once

#include "compute/device.h"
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

/*
 * Keeps the samples on an accelerator, which then makes the same batches, of up to `batch` rows. They stream
 * as before if they need more than `room` bytes or than a cache_mib that is set, or its kernel cannot do the
 * augmentation. It fails on unreadable samples as loader_fill does.
 */
bool loader_move_to_device(Loader *loader, Device *device, int batch, size_t room, Error *error);
/* What the samples take there, or 0 if they stream. */
size_t loader_device_bytes(const Loader *loader);

typedef struct {
    float *inputs;  /* net_input(), or net_device_input() if the samples are on the device */
    float *targets; /* net_targets(), or null: gets a distribution over the data set's classes in each row */
    int *samples;   /* or null: gets each row's index in the split, which leads to its label and name */
    int size;       /* the rows there is room for */
    int count;      /* gets the rows filled: all in training; in evaluation maybe fewer, or even none */
} Batch;

/*
 * Loads positions `position` to `position + size - 1`, so the next batch is always at `position + size`. On a
 * device that joins the queue, and it takes a device_wait before the next batch.
 */
bool loader_fill(Loader *loader, int64_t position, Batch *batch, Error *error);

/* Replaces the last batch that the device made by its mirror image. */
void loader_mirror_on_device(Loader *loader);
