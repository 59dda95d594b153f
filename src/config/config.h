/* A cfg file: darknet's INI dialect, in which sections repeat and their order matters. */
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

/* sections[0] is always [net]. Section i + 1 is layer i. */
typedef struct {
    char *file;
    Section *sections;
    int section_count;
} Config;

Config *config_load(const char *path, Error *error);
/* `file` names the text in messages. */
Config *config_parse(const char *text, const char *file, Error *error);
void config_destroy(Config *config);

/* Text that parses back to the same sections. The caller frees it. */
char *config_text(const Config *config);

/* Applies `key=value` to [net], or `layer.key=value` to the layer with that name or index. */
bool config_override(Config *config, const char *assignment, Error *error);
/* Whether config_override gave the entry its value. NULL is not an override. */
bool entry_is_override(const Entry *entry);

/* Keys match in any letter case. Setting or removing one may move the section's other entries. */
const Entry *section_find(const Section *section, const char *key);
/* Adds the key, or replaces its value, which must be one line. Both are copied; the place's file is not. */
void section_set(Section *section, const char *key, const char *value, Place place);
void section_remove(Section *section, const char *key);
