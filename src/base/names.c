#include "base/names.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

void names_add(Names *names, const char *name) {
    APPEND(names->items, names->count, format_text("%s", name));
}

static int compare_names(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}

void names_sort(Names *names) {
    if (names->count > 0)
        qsort(names->items, (size_t)names->count, sizeof *names->items, compare_names);
}

void names_free(Names *names) {
    for (int i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (Names){};
}

int names_find(const Names *names, const char *name) {
    if (names->count == 0)
        return -1;
    char **found = bsearch(&name, names->items, (size_t)names->count, sizeof *names->items, compare_names);
    return found ? (int)(found - names->items) : -1;
}
