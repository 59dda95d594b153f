/* Reads and checks the keys that many layer types have. */
#include "layers/layer.h"

Place layer_place(const Layer *layer, const char *key) {
    const Entry *entry = section_find(layer->section, key);
    return entry ? entry->place : layer->section->place;
}

bool layer_refuse_keys(const Layer *layer, const Setup *setup, const char *const *keys, const char *why) {
    for (; *keys; keys++)
        if (section_find(layer->section, *keys))
            return FAIL_AT(setup->error, layer_place(layer, *keys), "%s= %s; remove it", *keys, why);
    return true;
}

static bool check_whole(const Layer *layer, const Setup *setup, const char *key, const Numbers *given) {
    for (const double *item = given->items; item < given->items + given->count; item++)
        if (*item != floor(*item) || fabs(*item) > INT32_MAX)
            return FAIL_AT(setup->error, layer_place(layer, key),
                           "%s= has %g, and takes only whole numbers up to %d", key, *item, INT32_MAX);
    return true;
}

bool layer_read_axis(const Layer *layer, const Setup *setup, const char *key, int given, int rank,
                     int *axis) {
    if (given < -rank || given >= rank)
        return FAIL_AT(setup->error, layer_place(layer, key),
                       "%s= has %d, but there are %d axes with the batch; use %d to %d", key, given, rank,
                       -rank, rank - 1);
    *axis = given < 0 ? given + rank : given;
    return true;
}

bool layer_read_channel_axis(const Layer *layer, const Setup *setup, int given, int *axis) {
    int rank = layer->shape.rank;
    *axis = rank == 4 ? 1 : rank - 1;
    return !section_find(layer->section, "axis") || layer_read_axis(layer, setup, "axis", given, rank, axis);
}

bool layer_read_axes(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int rank,
                     int axes[MAX_RANK]) {
    if (!check_whole(layer, setup, key, given))
        return false;
    bool seen[MAX_RANK] = {false};
    for (int item = 0, axis = 0; item < given->count; item++) {
        if (!layer_read_axis(layer, setup, key, (int)given->items[item], rank, &axis))
            return false;
        if (seen[axis])
            return FAIL_AT(setup->error, layer_place(layer, key), "%s= has axis %d twice", key, axis);
        seen[axis] = true;
        axes[item] = axis;
    }
    return true;
}

bool layer_read_shape(const Layer *layer, const Setup *setup, const char *key, const Numbers *given,
                      int batch, Shape *shape) {
    if (given->count >= MAX_RANK)
        return FAIL_AT(setup->error, layer_place(layer, key), "%s= has %d sizes, and the limit is %d", key,
                       given->count, MAX_RANK - 1);
    if (!check_whole(layer, setup, key, given))
        return false;
    *shape = (Shape){given->count + 1, {batch}, false};
    for (int item = 0; item < given->count; item++)
        shape->sizes[item + 1] = (int)given->items[item];
    return true;
}

bool layer_read_list(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int count,
                     int64_t *items) {
    if (!check_whole(layer, setup, key, given))
        return false;
    if (given->count > 1 && given->count != count)
        return FAIL_AT(setup->error, layer_place(layer, key), "%s= has %d numbers; give %d%s", key,
                       given->count, count, count > 1 ? ", or one for all" : "");
    for (int index = 0; index < count && given->count > 0; index++)
        items[index] = (int64_t)given->items[MIN(index, given->count - 1)];
    return true;
}
