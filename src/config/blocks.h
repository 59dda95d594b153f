/* Writes blocks, repeats and conditions out as plain layers, so that nothing after it knows of them. */
#pragma once

#include "config/outline.h"

/* Adds the layers of `config->written` after [net], and marks the overrides that it applied. */
bool expand_blocks(Config *config, Error *error);
