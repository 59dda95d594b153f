/* What the help and the tests may know about layer types. */
#pragma once

#include "config/options.h"

typedef struct {
    const char *name;
    const char *alias; /* darknet's short name, or null */
    const char *summary;
    const Option *options[4]; /* its own table, then those it shares, then null */
} LayerHelp;

int layer_type_count();
LayerHelp layer_type_help(int index);
bool layer_type_has_gradient(int index);
