#include "config/outline.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BLOCKS = 256 };

static const char *const STRUCTURAL_KEYS[] = {"name", "input", "repeat", "if", nullptr};
static const char *const RESERVED_TYPES[] = {"net", "network", "block", "end", "constants", nullptr};

static const char *after(const char *prefix, const char *text) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : nullptr;
}

const char *key_after_first(const char *key) {
    return after("first_", key);
}

bool key_is_structural(const char *key) {
    return word_is_among(key, STRUCTURAL_KEYS);
}

bool needs_expansion(const Config *written) {
    for (int i = 1; i < written->section_count; i++) {
        const Section *section = &written->sections[i];
        if (after(BLOCK_PREFIX, section->type) || word_is_among(section->type, RESERVED_TYPES) ||
            section_find(section, "repeat") || section_find(section, "if"))
            return true;
    }
    return false;
}

const Block *outline_find(const Outline *outline, const char *name) {
    for (int i = 0; i < outline->block_count; i++)
        if (strcmp(outline->blocks[i].name, name) == 0)
            return &outline->blocks[i];
    return nullptr;
}

/* The keys of a block's heading, or of [constants], become $names. */
static bool check_definitions(const Section *section, Error *error) {
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        if (key_is_structural(entry->key) || key_after_first(entry->key) || strcmp(entry->key, "index") == 0)
            return FAIL_AT(error, entry->place, "'%s' has a meaning of its own; call it something else",
                           entry->key);
        if (strchr(entry->key, '-'))
            return FAIL_AT(error, entry->place, "$%s would be a subtraction; use _ for -", entry->key);
    }
    return true;
}

static bool open_block(Outline *outline, const Section *heading, const char *name, Error *error) {
    const Block *earlier = outline_find(outline, name);
    if (earlier)
        return FAIL_AT(error, heading->place, "the block '%s' is defined on line %d too; rename one", name,
                       earlier->heading->place.line);
    if (word_is_among(name, RESERVED_TYPES))
        return FAIL_AT(error, heading->place, "a block cannot be called '%s'", name);
    if (outline->block_count == MAX_BLOCKS)
        return FAIL_AT(error, heading->place, "too many blocks: the limit is %d", MAX_BLOCKS);
    APPEND(outline->blocks, outline->block_count, (Block){name, heading});
    return check_definitions(heading, error);
}

static bool close_block(const Block *block, const Section *end, Error *error) {
    if (!block->heading)
        return FAIL_AT(error, end->place, "this [end] has no [block NAME] before it");
    if (end->entry_count > 0)
        return FAIL_AT(error, end->entries[0].place, "[end] takes no keys; move %s above it",
                       end->entries[0].key);
    return true;
}

static bool set_constants(Outline *outline, const Section *section, Error *error) {
    if (outline->constants)
        return FAIL_AT(error, section->place, "a second [constants]; move its keys to the one on line %d",
                       outline->constants->place.line);
    outline->constants = section;
    return check_definitions(section, error);
}

bool outline_read(Outline *outline, const Config *written, Error *error) {
    *outline = (Outline){};
    Block *current = &outline->main;
    for (int i = 1; i < written->section_count; i++) {
        const Section *section = &written->sections[i];
        const char *block_name = after(BLOCK_PREFIX, section->type);
        bool is_constants = strcmp(section->type, "constants") == 0;
        if (current->heading && (block_name || is_constants))
            break;
        if (block_name) {
            if (!open_block(outline, section, block_name, error))
                return false;
            current = &outline->blocks[outline->block_count - 1];
        } else if (strcmp(section->type, "end") == 0) {
            if (!close_block(current, section, error))
                return false;
            current = &outline->main;
        } else if (!is_constants) {
            APPEND(current->sections, current->section_count, *section);
        } else if (!set_constants(outline, section, error)) {
            return false;
        }
    }
    return !current->heading || FAIL_AT(error, current->heading->place,
                                        "the block '%s' needs an [end] after its last layer", current->name);
}

void outline_free(Outline *outline) {
    for (int i = 0; i < outline->block_count; i++)
        free(outline->blocks[i].sections);
    free(outline->main.sections);
    free(outline->blocks);
}
