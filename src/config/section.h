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
/* The places of the copy name `file`, or if that is null, what they named before. */
Section section_copy(const Section *section, const char *file);
void section_free(Section *section);

/* Keys match in any letter case. Setting or removing one may move the section's other entries. */
const Entry *section_find(const Section *section, const char *key);
/* Where the key is, or the section if it has none. */
Place section_place_of(const Section *section, const char *key);
/* Adds the key, or replaces its value, which must be one line. Both are copied; the place's file is not. */
void section_set(Section *section, const char *key, const char *value, Place place);
/* The key keeps its place, or gets the section's if it is new. */
void section_set_number(Section *section, const char *key, long long number);
void section_remove(Section *section, const char *key);
