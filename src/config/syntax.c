#include "config/syntax.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SECTIONS = 10000, MAX_KEYS = 256 };

const char COMMAND_LINE[] = "command line";

int find_word(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], word) == 0)
            return i;
    return -1;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    return length;
}

static bool is_word(const char *text) {
    return *text && !text[word_length(text)];
}

static bool is_blank_or_comment(const char *text) {
    return !*text || *text == '#' || *text == ';';
}

static bool starts_with_key(const char *text) {
    if (!isalpha((unsigned char)*text))
        return false;
    text += word_length(text);
    text += strspn(text, " \t");
    return text[0] == '=' && text[1] != '=';
}

/*
 * After a blank, a comment or the next key ends a value. So does a # straight after numbers: `40#32` is 40,
 * and `a#b` is a name.
 */
static size_t value_length(const char *value) {
    size_t numbers = strspn(value, "+-.,0123456789eE \t");
    if (value[numbers] == '#' && !isalpha((unsigned char)value[0]))
        return numbers;
    size_t length = 0;
    while (value[length]) {
        const char *next = &value[++length];
        if (isblank((unsigned char)next[-1]) && (is_blank_or_comment(next) || starts_with_key(next)))
            break;
    }
    return length;
}

static bool check_key(const char *key, Place place, Error *error) {
    return is_word(key) ||
           FAIL_AT(error, place, "'%.60s' is not a key: keys have only letters, digits and _", key);
}

static bool add_entry(Section *section, const char *key, const char *value, Place place, Error *error) {
    const Entry *earlier = section_find(section, key);
    if (earlier)
        notice_at(place, "%s is set twice; using %s from line %d", key, earlier->value, earlier->place.line);
    else if (!*value)
        notice_at(place, "%s has no value; using its default", key);
    else if (section->entry_count == MAX_KEYS)
        return FAIL_AT(error, place, "too many keys in one section: the limit is %d", MAX_KEYS);
    else
        section_set(section, key, value, place);
    return true;
}

static bool parse_entries(Section *section, char *rest, Place place, Error *error) {
    while (!is_blank_or_comment(rest)) {
        char *value = strchr(rest, '=');
        if (!value)
            return FAIL_AT(error, place, "expected key=value, a [section] or a # comment, not '%.60s'", rest);
        *value++ = 0;
        const char *key = text_trim(rest);
        value += strspn(value, " \t");
        rest = value + value_length(value);
        char *copy = format_text("%.*s", (int)(rest - value), value);
        bool added = check_key(key, place, error) && add_entry(section, key, text_trim(copy), place, error);
        free(copy);
        if (!added)
            return false;
    }
    return true;
}

static bool add_section(Config *config, char *type, Place place, Error *error) {
    size_t first_word = strcspn(type, " \t");
    bool is_block = first_word == strlen("block") && strncasecmp(type, "block", first_word) == 0;
    const char *name = is_block ? text_trim(type + first_word) : type;
    if (is_block && !is_word(name))
        return FAIL_AT(error, place, "a block needs a name of one word, as in [block residual] filters=64");
    if (!is_word(name))
        return FAIL_AT(error, place, "'%.60s' is not a section's name", type);
    bool is_net = strcasecmp(type, "net") == 0 || strcasecmp(type, "network") == 0;
    if (config->section_count == 0 && !is_net)
        return FAIL_AT(error, place, "the first section must be [net], not [%.60s]", type);
    if (config->section_count > 0 && is_net)
        return FAIL_AT(error, place, "a second [net]; move its keys to the one on line %d",
                       config->sections[0].place.line);
    if (config->section_count > MAX_SECTIONS)
        return FAIL_AT(error, place, "too many layers: the limit is %d", MAX_SECTIONS);
    char *spelled = format_text("%s%s", is_block ? BLOCK_PREFIX : "", is_net ? "net" : name);
    APPEND(config->sections, config->section_count, section_create(spelled, place));
    free(spelled);
    return true;
}

static bool parse_line(Config *config, char *line, Place place, Error *error) {
    if (*line == '[') {
        char *bracket = strchr(line, ']');
        if (!bracket)
            return FAIL_AT(error, place, "expected a [section], but '%.60s' has no ]", line);
        *bracket = 0;
        if (!add_section(config, text_trim(line + 1), place, error))
            return false;
        line = text_trim(bracket + 1);
    }
    if (config->section_count == 0)
        return FAIL_AT(error, place, "expected a cfg, which starts with [net], but found '%.60s'", line);
    return parse_entries(&config->sections[config->section_count - 1], line, place, error);
}

/* A cfg that was copied from a web page has them. */
static char *replace_no_break_spaces(char *line) {
    for (char *space = strstr(line, "\xc2\xa0"); space; space = strstr(space, "\xc2\xa0"))
        space[0] = space[1] = ' ';
    return line;
}

bool parse_sections(Config *config, Text *text, Error *error) {
    text->place.file = config->file;
    for (char *line = text_next_line(text); line; line = text_next_line(text)) {
        line = text_trim(replace_no_break_spaces(line));
        if (!is_blank_or_comment(line) && !parse_line(config, line, text->place, error))
            return false;
    }
    if (config->section_count == 0)
        return FAIL_AT(error, ((Place){config->file, 0}), "this cfg is empty: it needs [net], then layers");
    return true;
}

/* A value is refused unless a cfg would give it back unchanged. */
static bool split_override(char *assignment, Override *override, Error *error) {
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
    if (!check_key(key, place, error))
        return false;
    if (!*value)
        return FAIL_AT(error, place, "%s has no value; write %s=VALUE with no spaces", key, key);
    const char *rest = value + value_length(value);
    if (*rest)
        return FAIL_AT(error, place, "%s cannot be '%s': in a cfg '%s' starts %s", key, value, rest,
                       is_blank_or_comment(rest) ? "a comment" : "another key");
    if (dot)
        *dot = 0;
    *override = (Override){dot ? format_text("%s", text_trim(assignment)) : nullptr, format_text("%s", key),
                           format_text("%s", value)};
    return true;
}

bool parse_override(const char *assignment, Override *override, Error *error) {
    char *copy = format_text("%s", assignment);
    bool parsed = split_override(copy, override, error);
    free(copy);
    return parsed;
}
