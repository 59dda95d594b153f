/* What [net] and [input] say about an input. */
#pragma once

#include "config/options.h"

typedef struct {
    int width, height, channels, inputs;
    Numbers shape;
    int indices;
    int batch; /* 0 for the net's */
} Input;
