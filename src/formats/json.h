/* What Jansson refuses, in a form that it takes. */
#pragma once

#include <jansson.h>

/* A string from any bytes. If they are not UTF-8, those beyond ASCII are spelled out, such as \xe9. */
json_t *json_text(const char *bytes);

/* A number, or null if it is not finite. */
json_t *json_measure(double value);
