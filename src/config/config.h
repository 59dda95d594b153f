/* A cfg file: darknet's INI dialect, in which sections repeat and their order matters. */
#pragma once

#include "config/section.h"

typedef struct Config Config;
typedef struct Override Override;

/* sections[0] is always [net]. Section i + 1 is layer i: blocks and repeats have been written out. */
struct Config {
    char *file;
    Section *sections;
    int section_count;

    /* A cfg with blocks, repeats or constants is kept as written, and each override expands it anew. */
    Config *written; /* or null */
    Override *overrides;
    int override_count;
    char **trails; /* what places in blocks have for a file: "a.cfg:30: in [basic] at a.cfg" */
    int trail_count;
};

Config *config_load(const char *path, Error *error);
/* `file` names the text in messages. */
Config *config_parse(const char *text, const char *file, Error *error);
void config_destroy(Config *config);

/* Text that parses back to the same sections. The caller frees it. */
char *config_text(const Config *config);

/*
 * Applies `key=value` to [net], or `name.key=value` to the layer with that name or index, to a block's use or
 * to [constants]. It may build all sections afresh, so it comes before any other change to them.
 */
bool config_override(Config *config, const char *assignment, Error *error);
/* Whether config_override gave the entry its value. Null is not an override. */
bool entry_is_override(const Entry *entry);
