/* The cfg values that follow from the data. They are written into the config before a net is built. */
#pragma once

#include "config/config.h"
#include "data/dataset.h"

/* Resolves the input's sizes and `classes`. With NULL data it uses stand-ins, and says which. */
bool automatic_resolve(Config *config, const Dataset *dataset, int max_size, Error *error);

/* The `output` or `filters` key of the last layer that has one, or NULL. */
const Entry *head_size_entry(const Config *config);
