/* The layers of a plan in the order that they run: the cfg's own, each after the parts that it adds. */
#pragma once

#include "layers/layer.h"

/* The parts that one layer added. */
typedef struct {
    Config *config; /* Null for a change of layout */
    Layer *layers;
    int count;
} Parts;

/* While a layer is set up with the parameters of an earlier one. */
typedef struct {
    const Layer *lender; /* Null at other times */
    Place place;
} Loan;

struct LayerList {
    Layer **order;
    int count;
    Parts *parts;
    int parts_count;

    /* The first plan declares the parameters, and later ones meet them again. */
    Parameter *parameters;
    int parameter_count, parameters_met;
    int64_t floats;
    bool refused_parameter;
    Loan loan;
};

/* A Finish's parameters are its layer's last ones, so these count from the end. */
enum { BIAS = 1 };
enum { NORM_WEIGHT = 5, NORM_BIAS = 4, NORM_MEAN = 3, NORM_VARIANCE = 2, NORM_BATCHES = 1 };

/* Finds the type of the layer's section and reads its options. The caller frees the state. */
bool layer_read(Layer *layer, Error *error);

/* Sets a layer up, and appends it to the setup's list. */
bool layer_set_up(Layer *layer, const Setup *setup);
void layer_add_finish_parameters(Layer *layer, const Setup *setup);

/* The layer that this one reads unless it is told otherwise. */
const Layer *layer_previous(const Layer *layer, const Setup *setup);

/* The one layer that a key names, or null with an error. */
const Layer *layer_find(const Layer *layer, const Setup *setup, const char *key);

/* Empties the list for another plan. The parameters stay. */
void layer_list_restart(LayerList *list);
void layer_list_release(LayerList *list);

/* Types that the net itself uses. */
extern const LayerType input_layer, layout_layer;
