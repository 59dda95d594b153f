/* The cfg values that follow from the data. They are written into the config before a net is built. */
#pragma once

#include "tasks/model.h"

/* Resolves the input's sizes and `classes`. With null data it uses stand-ins, and says which. */
bool automatic_resolve(Config *config, const Dataset *dataset, int max_size, Error *error);

/* The [net] key `classify`, which decides how array data is opened. */
bool automatic_wants_labels(const Config *config);

/* For a built model: writes pictures=0 if the data does not show how a picture would become an input. */
void automatic_resolve_pictures(Model *model, const Dataset *dataset);

/*
 * For a cfg that goes on from a model. The input's shape and preprocessing are the model's where the cfg
 * leaves them open, and the head's size follows from the data unless the command line gives it.
 */
void automatic_inherit(Config *config, const Model *source);

/* The `output` or `filters` key of the last layer that has one, or null. */
const Entry *head_size_entry(const Config *config);
