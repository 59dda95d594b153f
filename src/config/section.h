/* One [section] of a cfg, and its keys. */
#pragma once

#include "base/error.h"

typedef struct {
    char *key; /* lower case */
    char *value;
    Place place;
} Entry;

typedef struct {
    char *type; /* lower case, without the brackets */
    Place place;
    Entry *entries;
    int entry_count;
} Section;

Section section_create(const char *type, Place place);
/* The places of the copy name `file`, or if that is NULL, what they named before. */
Section section_copy(const Section *section, const char *file);
void section_free(Section *section);

/* Keys match in any letter case. Setting or removing one may move the section's other entries. */
const Entry *section_find(const Section *section, const char *key);
/* Adds the key, or replaces its value, which must be one line. Both are copied; the place's file is not. */
void section_set(Section *section, const char *key, const char *value, Place place);
void section_remove(Section *section, const char *key);
