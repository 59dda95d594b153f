#include "config/config.h"

#include "base/memory.h"
#include "base/suggest.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONFIG_BYTES = 4 << 20, MAX_LAYERS = 10000, MAX_KEYS = 256 };

static const char COMMAND_LINE[] = "command line";

static char *lower_case_copy(const char *text) {
    char *copy = format_text("%s", text);
    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return copy;
}

static bool is_word(const char *text) {
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '_' || *end == '-')
        end++;
    return end > text && !*end;
}

/* A comment starts at a # after a blank or after numbers, so that `40#32` is 40 and `a#b` is a name. */
static size_t length_before_comment(const char *value) {
    size_t numbers = strspn(value, "+-.,0123456789eE \t");
    if (value[numbers] == '#' && !isalpha((unsigned char)value[0]))
        return numbers;
    for (const char *mark = strchr(value, '#'); mark; mark = strchr(mark + 1, '#'))
        if (isblank((unsigned char)mark[-1]))
            return (size_t)(mark - value);
    return strlen(value);
}

static Entry *find_entry(const Section *section, const char *key) {
    for (int i = 0; i < section->entry_count; i++)
        if (strcasecmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return NULL;
}

const Entry *section_find(const Section *section, const char *key) {
    return find_entry(section, key);
}

void section_set(Section *section, const char *key, const char *value, Place place) {
    char *copy = format_text("%s", value);
    Entry *entry = find_entry(section, key);
    if (entry) {
        free(entry->value);
        *entry = (Entry){entry->key, copy, place};
    } else {
        APPEND(section->entries, section->entry_count, (Entry){lower_case_copy(key), copy, place});
    }
}

void section_remove(Section *section, const char *key) {
    Entry *entry = find_entry(section, key);
    if (!entry)
        return;
    free(entry->key);
    free(entry->value);
    const Entry *last = &section->entries[--section->entry_count];
    memmove(entry, entry + 1, (size_t)(last - entry) * sizeof *entry);
}

static bool parse_heading(Config *config, char *line, Place place, Error *error) {
    line[strcspn(line, "#;")] = 0;
    char *bracket = strchr(text_trim(line), ']');
    if (!bracket || bracket[1])
        return FAIL_AT(error, place, "expected a [section] alone on its line, not '%.60s'", line);
    *bracket = 0;
    const char *type = text_trim(line + 1);
    if (!is_word(type))
        return FAIL_AT(error, place, "'%.60s' is not a section's name", type);
    bool is_net = strcasecmp(type, "net") == 0 || strcasecmp(type, "network") == 0;
    if (config->section_count == 0 && !is_net)
        return FAIL_AT(error, place, "the first section must be [net], not [%.60s]", type);
    if (config->section_count > 0 && is_net)
        return FAIL_AT(error, place, "a second [net]; move its keys to the one on line %d",
                       config->sections[0].place.line);
    if (config->section_count > MAX_LAYERS)
        return FAIL_AT(error, place, "too many layers: the limit is %d", MAX_LAYERS);
    APPEND(config->sections, config->section_count,
           (Section){.type = lower_case_copy(is_net ? "net" : type), .place = place});
    return true;
}

static bool parse_entry(Config *config, char *line, Place place, Error *error) {
    if (config->section_count == 0)
        return FAIL_AT(error, place, "expected a cfg, which starts with [net], but found '%.60s'", line);
    char *equals = strchr(line, '=');
    if (!equals)
        return FAIL_AT(error, place, "expected key=value, a [section] or a # comment, not '%.60s'", line);
    *equals = 0;
    const char *key = text_trim(line);
    if (!is_word(key))
        return FAIL_AT(error, place, "'%.60s' is not a key: keys have only letters, digits and _", key);
    char *value = text_trim(equals + 1);
    value[length_before_comment(value)] = 0;
    value = text_trim(value);

    Section *section = &config->sections[config->section_count - 1];
    const Entry *earlier = section_find(section, key);
    if (earlier)
        notice("%s:%d: %s is set twice; using %s from line %d", place.file, place.line, key, earlier->value,
               earlier->place.line);
    else if (!*value)
        notice("%s:%d: %s has no value; using its default", place.file, place.line, key);
    else if (section->entry_count == MAX_KEYS)
        return FAIL_AT(error, place, "too many keys in one section: the limit is %d", MAX_KEYS);
    else
        section_set(section, key, value, place);
    return true;
}

static bool parse_lines(Config *config, Text *text, Error *error) {
    text->place.file = config->file;
    for (char *line = text_next_line(text); line; line = text_next_line(text)) {
        line = text_trim(line);
        if (!*line || *line == '#' || *line == ';')
            continue;
        if (!(*line == '[' ? parse_heading : parse_entry)(config, line, text->place, error))
            return false;
    }
    if (config->section_count == 0)
        return FAIL_AT(error, ((Place){config->file, 0}), "this cfg is empty: it needs [net], then layers");
    return true;
}

static Config *parse_and_close(Text *text, Error *error) {
    Config *config = allocate(1, sizeof *config);
    config->file = format_text("%s", text->place.file);
    bool parsed = parse_lines(config, text, error);
    text_close(text);
    if (parsed)
        return config;
    config_destroy(config);
    return NULL;
}

Config *config_load(const char *path, Error *error) {
    Text text;
    return text_load(&text, path, MAX_CONFIG_BYTES, error) ? parse_and_close(&text, error) : NULL;
}

Config *config_parse(const char *text, const char *file, Error *error) {
    Text lines;
    text_from_string(&lines, text, file);
    return parse_and_close(&lines, error);
}

void config_destroy(Config *config) {
    if (!config)
        return;
    for (int i = 0; i < config->section_count; i++) {
        Section *section = &config->sections[i];
        for (int j = 0; j < section->entry_count; j++) {
            free(section->entries[j].key);
            free(section->entries[j].value);
        }
        free(section->entries);
        free(section->type);
    }
    free(config->sections);
    free(config->file);
    free(config);
}

char *config_text(const Config *config) {
    char *text = NULL;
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

static Section *find_layer(Config *config, const char *layer, Error *error) {
    Suggestion suggestion = {.typed = layer};
    for (int i = 1; i < config->section_count; i++) {
        const Entry *name = section_find(&config->sections[i], "name");
        if (name && strcmp(name->value, layer) == 0)
            return &config->sections[i];
        if (name)
            suggestion_offer(&suggestion, name->value);
    }
    char *end = NULL;
    long index = strtol(layer, &end, 10);
    if (isdigit((unsigned char)*layer) && !*end && index < config->section_count - 1)
        return &config->sections[index + 1];
    error_set(error, (Place){config->file, 0}, "no layer is called '%s'%s", layer,
              suggestion_text(&suggestion));
    return NULL;
}

/* A value is refused unless config_text would give it back unchanged. */
static bool apply_override(Config *config, char *assignment, Error *error) {
    Place place = {COMMAND_LINE, 0};
    if (strpbrk(assignment, "\r\n"))
        return FAIL_AT(error, place, "a key=value cannot hold a line break");
    char *equals = strchr(assignment, '=');
    if (!equals)
        return FAIL_AT(error, place, "expected key=value, not '%s'", assignment);
    *equals = 0;
    const char *value = text_trim(equals + 1);
    char *dot = strrchr(assignment, '.');
    const char *key = text_trim(dot ? dot + 1 : assignment);
    if (!is_word(key))
        return FAIL_AT(error, place, "'%s' is not a key: keys have only letters, digits and _", key);
    if (!*value)
        return FAIL_AT(error, place, "%s has no value; write %s=VALUE with no spaces", key, key);
    if (value[length_before_comment(value)])
        return FAIL_AT(error, place, "%s cannot be '%s': in a cfg that # starts a comment", key, value);
    if (dot)
        *dot = 0;
    Section *section = dot ? find_layer(config, text_trim(assignment), error) : &config->sections[0];
    if (section)
        section_set(section, key, value, place);
    return section != NULL;
}

bool config_override(Config *config, const char *assignment, Error *error) {
    char *copy = format_text("%s", assignment);
    bool applied = apply_override(config, copy, error);
    free(copy);
    return applied;
}

bool entry_is_override(const Entry *entry) {
    return entry && entry->place.file == COMMAND_LINE;
}
