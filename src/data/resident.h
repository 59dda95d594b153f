/* A split that stays in an accelerator's memory, where a kernel makes the batches. */
#pragma once

#include "data/pipeline.h"

typedef struct Resident Resident;

typedef struct {
    const Pipeline *pipeline; /* it must outlive the result */
    Device *device;
    int batch;   /* the most rows in one */
    size_t room; /* in bytes */
    /* Any thread may call it. Such a sample must never be drawn. */
    void (*unreadable)(void *context, int sample, const Error *problem);
    void *context;
} ResidentSetup;

/* Reads and ships every sample. Null if they do not fit, or the kernel cannot do the augmentation. */
Resident *resident_create(const ResidentSetup *setup);
void resident_destroy(Resident *resident);

/* Of the device's memory. */
size_t resident_bytes(const Resident *resident);

/* Draws from `random` just what pipeline_run would. The result fills a whole row. */
Ingredient resident_draw(const Resident *resident, Showing showing, Random *random);

/* A batch is made in three steps: empty its rows, list their ingredients, and compose. */
void resident_start_batch(Resident *resident, int rows);
/* It has room for augmentation_ingredients() of them. */
Ingredient *resident_row(const Resident *resident, int row);
/* Joins the device's queue. It takes a device_wait before the next batch. */
void resident_compose(Resident *resident, float *to);

/* Replaces the last batch by its mirror image. */
void resident_mirror(Resident *resident);
