/* How a layer names the layers that it reads. */
#include "base/memory.h"
#include "base/suggest.h"
#include "base/text.h"
#include "layers/list.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Layer -1 of a cfg is the net's input, and that of an expansion is its whole's first input. */
static const Layer *neighbour(const Layer *layer, const Setup *setup, int index) {
    return index < 0 && layer->whole ? layer->whole->inputs[0] : &setup->layers[index];
}

const Layer *layer_previous(const Layer *layer, const Setup *setup) {
    return neighbour(layer, setup, (int)(layer - setup->layers) - 1);
}

static const Layer *find_by_number(const Layer *layer, const Setup *setup, const char *text) {
    double own = (double)(layer - setup->layers), number = 0;
    if (!text_to_number(text, &number))
        return nullptr;
    double index = number < 0 ? own + number : number;
    return index == floor(index) && index >= -1 && index < own ? neighbour(layer, setup, (int)index)
                                                               : nullptr;
}

static const Layer *find_by_name(const Layer *layer, const Setup *setup, Suggestion *name) {
    for (const Layer *earlier = setup->layers; earlier < layer; earlier++) {
        if (earlier->common.name && strcmp(earlier->common.name, name->typed) == 0)
            return earlier;
    }
    if (strcmp(name->typed, "input") == 0)
        return neighbour(layer, setup, -1);
    if (layer->whole && strncmp(name->typed, "input", strlen("input")) == 0) {
        long index = strtol(name->typed + strlen("input"), nullptr, 10);
        if (index > 0 && index < layer->whole->input_count)
            return layer->whole->inputs[index];
    }
    for (const Layer *earlier = setup->layers; earlier < layer; earlier++)
        if (earlier->common.name)
            suggestion_offer(name, earlier->common.name);
    return nullptr;
}

static const Layer *find(const Layer *layer, const Setup *setup, const char *key, const char *text) {
    Suggestion name = {.typed = text};
    const Layer *found = isalpha((unsigned char)*text) ? find_by_name(layer, setup, &name)
                                                       : find_by_number(layer, setup, text);
    if (!found)
        error_set(setup->error, layer_place(layer, key),
                  "%s= has '%.100s', which is no earlier layer (this is layer %d, counting from 0)%s", key,
                  text, layer->index, suggestion_text(&name));
    return found;
}

const Layer *layer_find(const Layer *layer, const Setup *setup, const char *key) {
    return find(layer, setup, key, section_find(layer->section, key)->value);
}

static bool add_input(Layer *layer, const Setup *setup, const char *key, const char *text) {
    if (layer->input_count == MAX_INPUTS)
        return FAIL_AT(setup->error, layer_place(layer, key), "a layer can have at most %d inputs",
                       MAX_INPUTS);
    const Layer *input = find(layer, setup, key, text);
    if (!input)
        return false;
    layer->inputs[layer->input_count++] = input;
    return true;
}

static bool check_count(const Layer *layer, const Setup *setup, const char *key, int given, int least,
                        int most) {
    int limit = CLAMP(given, least, most);
    const char *bound = given < least ? "at least " : "at most ";
    return given == limit ||
           FAIL_AT(setup->error, layer_place(layer, key),
                   "this [%s] takes %s%d layer%s in %s=, and has %d; see 'nnc help %s'", layer->type->name,
                   least == most ? "" : bound, limit, limit == 1 ? "" : "s", key, given, layer->type->name);
}

/* A comma at the end is allowed. */
bool layer_add_inputs(Layer *layer, const Setup *setup, const char *key, int least, int most) {
    const Entry *entry = section_find(layer->section, key);
    char *list = format_text("%s", entry ? entry->value : "");
    int before = layer->input_count;
    bool added = true;
    for (char *rest = list; added && rest && *rest;)
        added = add_input(layer, setup, key, text_trim(strsep(&rest, ",")));
    free(list);
    return added && check_count(layer, setup, key, layer->input_count - before, least, most);
}

bool layer_add_constant_input(Layer *layer, const Setup *setup) {
    layer->constant_inputs[1] = true;
    return layer_add_inputs(layer, setup, "from", 1, 1);
}

LayerText layer_text(const Layer *layer) {
    while (layer->type == &layout_layer)
        layer = layer->inputs[0];
    LayerText result = {"the net's input"};
    if (layer->common.name && !layer->whole)
        snprintf(result.text, sizeof result.text, "layer '%.60s'", layer->common.name);
    else if (layer->index >= 0)
        snprintf(result.text, sizeof result.text, "layer %d", layer->index);
    return result;
}
