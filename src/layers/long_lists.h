/* Keys that list more numbers than a Numbers holds. They are text options, which setup reads. */
#pragma once

#include "layers/layer.h"

typedef struct {
    double *items;
    int count;
} LongList;

/* It is empty without the key. The caller frees the items, after an error too. */
bool layer_read_long_list(const Layer *layer, const char *key, LongList *list, Error *error);

/* Makes the key's list the layer's table, if it is given and passes the check. fill_with_list writes it. */
typedef bool ListCheck(const Layer *layer, const Setup *setup, LongList list);
bool layer_keep_list(Layer *layer, const Setup *setup, const char *key, ListCheck *check);
void fill_with_list(const Layer *layer, const char *key, void *table);

/* The same, but from= may name a layer with one row in the key's place. Also gives how many there are. */
bool layer_take_list(Layer *layer, const Setup *setup, const char *key, ListCheck *check, int *count);

static inline const float *list_values(const Layer *layer, const Call *call) {
    return layer->table_bytes > 0 ? call->table : call->inputs[1].data;
}
