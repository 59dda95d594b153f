#include "layers/math/listed.h"

bool layer_take_list(Layer *layer, const Setup *setup, const char *key, const Numbers *given, int *count) {
    if (!layer_add_inputs(layer, setup, "from"))
        return false;
    if (layer->input_count != (given->count > 0 ? 1 : 2))
        return FAIL_AT(setup->error, layer_place(layer, "from"),
                       "this [%s] needs either %s= or one layer in from=", layer->type->name, key);
    *count = given->count;
    layer->table_bytes = (size_t)given->count * sizeof(float);
    if (given->count > 0)
        return true;
    Shape shape = layer->inputs[1]->shape;
    *count = shape.sizes[shape.rank - 1];
    layer->constant_inputs[1] = true;
    return shape_count(shape) == *count ||
           FAIL_AT(setup->error, layer_place(layer, "from"),
                   "the %s must be a single row, and layer %d gives a batch of %d x %s; give it batch=1", key,
                   layer->inputs[1]->index, shape_batch(shape), shape_text(shape).text);
}

void fill_with_list(const Numbers *given, void *table) {
    for (int item = 0; item < given->count; item++)
        ((float *)table)[item] = (float)given->items[item];
}
