#include "layers/long_lists.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool layer_read_long_list(const Layer *layer, const char *key, LongList *list, Error *error) {
    const Entry *entry = section_find(layer->section, key);
    char *text = format_text("%s", entry ? entry->value : "");
    *list = (LongList){};
    bool valid = true;
    for (char *rest = text; valid && rest && *rest;) {
        const char *word = strsep(&rest, ",");
        double number = 0;
        valid = (text_to_number(word, &number) && fabs(number) <= FLT_MAX) ||
                FAIL_AT(error, layer_place(layer, key), "%s= has '%.40s', and takes only numbers", key, word);
        APPEND(list->items, list->count, number);
    }
    free(text);
    return valid;
}

bool layer_keep_list(Layer *layer, const Setup *setup, const char *key, ListCheck *check) {
    LongList list;
    bool valid = layer_read_long_list(layer, key, &list, setup->error) &&
                 (list.count == 0 || check(layer, setup, list));
    layer->table_bytes = (size_t)list.count * sizeof(float);
    free(list.items);
    return valid;
}

void fill_with_list(const Layer *layer, const char *key, void *table) {
    LongList list;
    Error never;
    layer_read_long_list(layer, key, &list, &never);
    for (int item = 0; item < list.count; item++)
        ((float *)table)[item] = (float)list.items[item];
    free(list.items);
}

bool layer_take_list(Layer *layer, const Setup *setup, const char *key, ListCheck *check, int *count) {
    if (!layer_add_inputs(layer, setup, "from", 0, 1) || !layer_keep_list(layer, setup, key, check))
        return false;
    *count = (int)(layer->table_bytes / sizeof(float));
    if (layer->input_count != (*count > 0 ? 1 : 2))
        return FAIL_AT(setup->error, layer_place(layer, "from"),
                       "this [%s] needs either %s= or one layer in from=", layer->type->name, key);
    if (*count > 0)
        return true;
    Shape shape = layer->inputs[1]->shape;
    *count = shape.sizes[shape.rank - 1];
    layer->constant_inputs[1] = true;
    return shape_count(shape) == *count ||
           FAIL_AT(setup->error, layer_place(layer, "from"),
                   "the %s must be a single row, and %s gives a batch of %d x %s; give it batch=1", key,
                   layer_text(layer->inputs[1]).text, shape_batch(shape), shape_text(shape).text);
}
