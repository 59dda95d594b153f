/* From text to sections as they are written, and to overrides. */
#pragma once

#include "base/text.h"
#include "config/config.h"

enum { MAX_CONFIG_BYTES = 4 << 20 };

/* The type of `[block basic]` is this, followed by the name. */
#define BLOCK_PREFIX "block "

/* The file of every override's place. */
extern const char COMMAND_LINE[];

struct Override {
    char *target; /* Null for [net]. The caller frees these three */
    char *key, *value;
    bool applied;
};

/* The word's index in a list that ends with null, or -1. Letter case does not matter. */
int find_word(const char *const *words, const char *word);

static inline bool word_is_among(const char *word, const char *const *words) {
    return find_word(words, word) >= 0;
}

/* Adds the text's sections to an empty config. */
bool parse_sections(Config *config, Text *text, Error *error);

/* Splits `key=value` or `target.key=value`. */
bool parse_override(const char *assignment, Override *override, Error *error);
