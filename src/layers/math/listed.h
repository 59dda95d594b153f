/* A row of numbers that a layer gets either from one of its keys, as its table, or from the layer in from=.
 */
#pragma once

#include "layers/layer.h"

/* Also gives how many there are. */
bool layer_take_list(Layer *layer, const Setup *setup, const char *key, const Numbers *given, int *count);
void fill_with_list(const Numbers *given, void *table);

static inline const float *list_values(const Layer *layer, const Call *call) {
    return layer->table_bytes > 0 ? call->table : call->inputs[1].data;
}
