/* Short ways to call the primitives that copy. A view may be empty. */
#pragma once

#include "layers/layer.h"

void copy_view(const Call *call, const float *from, View from_view, float *to, View to_view);
/* Here `to_view` may repeat elements, at the price of one copy for each repetition. */
void add_view(const Call *call, const float *from, View from_view, float *to, View to_view);
void fill_view(const Call *call, float value, float *to, View to_view);

/* Copies some channels of a Source to a Sink. */
void copy_channels(const Call *call, Source from, int from_channel, Sink to, int to_channel, int64_t rows,
                   int channels);

/* The forward of a layer whose table is its output. It takes any Sink. */
void copy_table(const Layer *layer, const Call *call);
