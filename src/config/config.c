#include "config/config.h"

#include "base/memory.h"
#include "base/suggest.h"
#include "config/blocks.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void free_sections(Config *config) {
    for (int i = 0; i < config->section_count; i++)
        section_free(&config->sections[i]);
    for (int i = 0; i < config->trail_count; i++)
        free(config->trails[i]);
    free(config->sections);
    free((void *)config->trails);
}

static void free_override(Override *override) {
    free(override->target);
    free(override->key);
    free(override->value);
}

void config_destroy(Config *config) {
    if (!config)
        return;
    if (config->written)
        free_sections(config->written);
    free_sections(config);
    for (int i = 0; i < config->override_count; i++)
        free_override(&config->overrides[i]);
    free(config->overrides);
    free(config->written);
    free(config->file);
    free(config);
}

static Section *find_layer(Config *config, const char *layer, Error *error) {
    Suggestion suggestion = {.typed = layer};
    for (int i = 1; i < config->section_count; i++) {
        const Entry *name = section_find(&config->sections[i], "name");
        if (name && strcmp(name->value, layer) == 0)
            return &config->sections[i];
        if (name)
            suggestion_offer(&suggestion, name->value);
    }
    char *end = nullptr;
    long index = strtol(layer, &end, 10);
    if (isdigit((unsigned char)*layer) && !*end && index < config->section_count - 1)
        return &config->sections[index + 1];
    error_set(error, (Place){config->file, 0}, "no layer is called '%s'%s", layer,
              suggestion_text(&suggestion));
    return nullptr;
}

static bool apply_override(Config *config, const Override *override, Error *error) {
    Section *section = override->target ? find_layer(config, override->target, error) : &config->sections[0];
    if (section)
        section_set(section, override->key, override->value, (Place){COMMAND_LINE, 0});
    return section != nullptr;
}

/* Makes the sections from the written ones and the overrides. A failure leaves them as they were. */
static bool expand(Config *config, Error *error) {
    Config fresh = {.file = config->file,
                    .written = config->written,
                    .overrides = config->overrides,
                    .override_count = config->override_count};
    APPEND(fresh.sections, fresh.section_count, section_copy(&config->written->sections[0], nullptr));
    for (int i = 0; i < fresh.override_count; i++) {
        Override *override = &fresh.overrides[i];
        override->applied = !override->target && apply_override(&fresh, override, error);
    }
    bool expanded = expand_blocks(&fresh, error);
    for (int i = 0; expanded && i < fresh.override_count; i++)
        expanded = fresh.overrides[i].applied || apply_override(&fresh, &fresh.overrides[i], error);
    free_sections(expanded ? config : &fresh);
    if (expanded)
        *config = fresh;
    return expanded;
}

static Config *parse_and_close(Text *text, Error *error) {
    Config *config = allocate(1, sizeof *config);
    config->file = format_text("%s", text->place.file);
    bool parsed = parse_sections(config, text, error);
    text_close(text);
    if (parsed && needs_expansion(config)) {
        Config *written = allocate(1, sizeof *written);
        *written = *config;
        *config = (Config){.file = written->file, .written = written};
        parsed = expand(config, error);
    }
    if (parsed)
        return config;
    config_destroy(config);
    return nullptr;
}

Config *config_load(const char *path, Error *error) {
    Text text;
    return text_load(&text, path, MAX_CONFIG_BYTES, error) ? parse_and_close(&text, error) : nullptr;
}

Config *config_parse(const char *text, const char *file, Error *error) {
    Text lines;
    text_from_string(&lines, text, file);
    return parse_and_close(&lines, error);
}

char *config_text(const Config *config) {
    char *text = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        abort();
    for (int i = 0; i < config->section_count; i++) {
        const Section *section = &config->sections[i];
        fprintf(stream, "%s[%s]\n", i > 0 ? "\n" : "", section->type);
        for (int j = 0; j < section->entry_count; j++)
            fprintf(stream, "%s=%s\n", section->entries[j].key, section->entries[j].value);
    }
    fclose(stream);
    return text;
}

bool config_override(Config *config, const char *assignment, Error *error) {
    Override override;
    if (!parse_override(assignment, &override, error))
        return false;
    APPEND(config->overrides, config->override_count, override);
    if (config->written ? expand(config, error) : apply_override(config, &override, error))
        return true;
    free_override(&config->overrides[--config->override_count]);
    return false;
}

bool entry_is_override(const Entry *entry) {
    return entry && entry->place.file == COMMAND_LINE;
}
