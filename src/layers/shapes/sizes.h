/* For the setup of layers that work out a new shape. False means that the error is set. */
#pragma once

#include "base/numbers.h"
#include "layers/layer.h"

/* Gives the layer the view's sizes, in the layout that suits its first input, if they are within the limits.
 */
bool layer_take_sizes(Layer *layer, const Setup *setup, View sizes);

/* Reads `count` whole numbers, or one that stands for all. Without the key, `items` stay as they are. */
bool layer_read_list(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int count,
                     int64_t *items);

/* Adds the one layer that from= names as the second input, which takes no gradient. */
bool layer_add_constant_input(Layer *layer, const Setup *setup);

/* Refuses a first input with too few or too many axes. */
bool layer_check_rank(const Layer *layer, const Setup *setup, int least, int most);
