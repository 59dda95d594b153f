/* A model's forward pass outside training. */
#pragma once

#include "tasks/model.h"

/* Whether `mirror_average`, if it is set, suits the net. */
bool infer_check(const Model *model, Error *error);

/* Runs the planned batch. With `scored`, the losses are those of the pictures as they are. */
bool infer(Model *model, bool scored, Error *error);
