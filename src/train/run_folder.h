/* The folder that a run writes to. One process has it at a time, and an earlier run is never overwritten. */
#pragma once

#include "base/error.h"

#include <jansson.h>

typedef struct {
    char *path;
    char *best, *last, *config, *metrics; /* the paths of its files */
    FILE *log;                            /* metrics.jsonl, whose lock is the claim on the folder */
    int created;                          /* how many folders, from `path` upwards, are new */
} RunFolder;

/* Claims `path`, or if that is null the first free one of runs/NAME, runs/NAME-2, ..., after the cfg. */
bool run_folder_claim(RunFolder *folder, const char *path, const char *cfg, Error *error);
/* Removes a newly claimed folder's files, and the folders made for it. */
void run_folder_abandon(RunFolder *folder);

/* Claims the run in `path`, or if that is null the one of those folders that saved last. */
bool run_folder_reopen(RunFolder *folder, const char *path, const char *cfg, Error *error);
void run_folder_close(RunFolder *folder);

/* Whether a run with no path of its own would be written inside this folder. */
bool run_folder_defaults_into(const char *path);

/* Appends a row to metrics.jsonl, and releases it. */
bool run_folder_log(RunFolder *folder, json_t *row, Error *error);
/* Drops the rows after this step, which a killed run wrote after its last checkpoint. */
bool run_folder_rewind_log(RunFolder *folder, int64_t step, Error *error);
