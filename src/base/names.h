/* A list of strings that owns them. It starts zeroed. */
#pragma once

typedef struct {
    char **items;
    int count;
} Names;

void names_add(Names *names, const char *name);
void names_sort(Names *names);
void names_free(Names *names);
/* The index of that name in a sorted list, or -1. */
int names_find(const Names *names, const char *name);
