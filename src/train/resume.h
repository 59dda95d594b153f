/* Making sure that a resumed run is the run that was stopped. */
#pragma once

#include "train/run.h"

/* Applies those of the run's earlier overrides that the request does not replace, and lists them all. */
bool resume_overrides(const RunRequest *request, History *history, Error *error);

/*
 * Refuses a config that differs from the stored one in anything but the run's length or the cache's size, and
 * writes those into the stored one. Both must have their automatic values filled in.
 */
bool resume_config(Config *stored, const Config *requested, Error *error);
