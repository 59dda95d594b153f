/* The table of `nnc bench --layers`. Its times are means for one step. */
#pragma once

#include "net/net.h"

#include <jansson.h>

typedef struct {
    int steps;  /* since net_start_timing */
    int passes; /* through the net in each step */
    bool training;
    double median_seconds, mean_seconds;
} Timing;

void print_layer_times(const Net *net, const Timing *timing);
void add_layer_times(const Net *net, const Timing *timing, json_t *result);
