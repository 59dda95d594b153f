/* A first convolution whose outputs are uncorrelated and equally large, which speeds up all that follows. */
#pragma once

#include "tasks/task.h"

/*
 * Computes the filters of a convolution with init=whiten, if there is one: the principal components of the
 * training pictures' patches, largest first, each scaled to unit variance, and then their negatives.
 */
bool whiten_first_layer(Model *model, const LoaderSetup *training, Error *error);
