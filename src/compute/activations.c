#include "compute/activations.h"

#include <stddef.h>

#define NAME_OF(id, name, ...) name,
#define SHAPE_OF(id, name, shape, ...) shape,

const char *const activation_names[] = {ACTIVATIONS(NAME_OF) nullptr};
const ActivationShape activation_shapes[] = {ACTIVATIONS(SHAPE_OF)};
