/* A model's forward pass outside training. */
#pragma once

#include "data/loader.h"
#include "tasks/model.h"

/* Whether `mirror_average`, if it is set, suits the net. */
bool infer_check(const Model *model, Error *error);

/*
 * Runs the planned batch, which `loader` has filled unless it is null. With `scored`, the losses are those of
 * the pictures as they are.
 */
bool infer(Model *model, Loader *loader, bool scored, Error *error);
