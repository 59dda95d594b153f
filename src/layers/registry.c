/* The list of layer types. */
#include "base/numbers.h"
#include "base/suggest.h"
#include "layers/catalog.h"
#include "layers/layer.h"
#include "layers/topics/graph.h"
#include "layers/topics/math.h"
#include "layers/topics/norms.h"
#include "layers/topics/sequence.h"
#include "layers/topics/shapes.h"

#include <string.h>

#define LAYER_TYPES(X) \
    X(avgpool)         \
    X(connected)       \
    X(convolutional)   \
    X(dropout)         \
    X(input)           \
    X(maxpool)         \
    X(parameter)       \
    X(route)           \
    X(shortcut)        \
    X(softmax)         \
    X(upsample)        \
    GRAPH_LAYERS(X)    \
    MATH_LAYERS(X)     \
    NORMS_LAYERS(X)    \
    SEQUENCE_LAYERS(X) \
    SHAPES_LAYERS(X)

#define DECLARE(name) extern const LayerType name##_layer;
#define ADDRESS(name) &name##_layer,

LAYER_TYPES(DECLARE)
static const LayerType *const types[] = {LAYER_TYPES(ADDRESS)};

const LayerType *layer_type_find(const Section *section, Error *error) {
    Suggestion suggestion = {.typed = section->type};
    for (int index = 0; index < COUNT_OF(types); index++) {
        const LayerType *type = types[index];
        if (strcmp(section->type, type->name) == 0 ||
            (type->alias && strcmp(section->type, type->alias) == 0))
            return type;
        suggestion_offer(&suggestion, type->name);
    }
    error_set(error, section->place, "there is no layer type [%s]%s", section->type,
              suggestion.best ? suggestion_text(&suggestion) : "; 'nnc help' lists them");
    return NULL;
}

int layer_type_count(void) {
    return COUNT_OF(types);
}

bool layer_type_has_gradient(int index) {
    return !types[index]->no_gradient;
}

LayerHelp layer_type_help(int index) {
    const LayerType *type = types[index];
    if (type->finish_options)
        return (LayerHelp){
            type->name, type->alias, type->summary, {type->options, type->finish_options, layer_options}};
    return (LayerHelp){type->name, type->alias, type->summary, {type->options, layer_options}};
}
