/* Values with $names and arithmetic in them. */
#pragma once

#include "base/error.h"

typedef struct Scope Scope;

/* What a $name stands for. A list of them holds the names that can be used, innermost first. */
typedef struct Binding {
    const char *name, *value;
    const struct Binding *next;
    /* A layer's name or offset means something only where it was written, so that is kept too. */
    const char *written;
    const Scope *scope;
    const struct Binding *visible;
} Binding;

/* The binding, if all of the text is one known $name. */
const Binding *binding_named(const char *text, const Binding *bindings);

bool evaluate_number(const char *text, const Binding *bindings, Place place, double *number, Error *error);

/* Replaces each comma-separated item that has a $ by its value. The caller frees the result. */
char *evaluate_value(const char *text, const Binding *bindings, Place place, Error *error);
