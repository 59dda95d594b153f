/* The parts of a cfg as it is written: its blocks, its constants, and the sections outside them. */
#pragma once

#include "config/syntax.h"

typedef struct {
    const char *name;
    const Section *heading; /* its keys are the parameters */
    Section *sections;      /* they share their text with the config */
    int section_count;
} Block;

typedef struct {
    Block main; /* has no name or heading */
    Block *blocks;
    int block_count;
    const Section *constants; /* or null */
} Outline;

/* Whether the cfg has anything but [net] and plain layers. */
bool needs_expansion(const Config *written);

/* The outline points into the config, and needs outline_free even after a failure. */
bool outline_read(Outline *outline, const Config *written, Error *error);
void outline_free(Outline *outline);

/* Null if no block has this name. */
const Block *outline_find(const Outline *outline, const char *name);

/* The KEY of first_KEY, or null. */
const char *key_after_first(const char *key);
/* Whether every section takes this key: name, input, repeat and if. */
bool key_is_structural(const char *key);
