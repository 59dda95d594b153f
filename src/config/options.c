#include "config/options.h"

#include "base/memory.h"
#include "base/suggest.h"
#include "base/text.h"
#include "config/syntax.h"

#include <float.h>
#include <fnmatch.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Words for false are at even places. */
static const char *const FLAG_WORDS[] = {"0", "1", "false", "true", "no", "yes", "off", "on", nullptr};

static void describe_range(const Option *option, const char *noun, char *text, size_t size) {
    if (option->max != 0)
        snprintf(text, size, "%s from %.10g to %.10g", noun, option->min, option->max);
    else if (option->min > -INT_MAX)
        snprintf(text, size, "%s from %.10g up", noun, option->min);
    else
        snprintf(text, size, "%s", noun);
}

static void describe_choices(const char *const *choices, char *text, size_t size) {
    for (int i = 0; choices[i]; i++) {
        size_t used = strlen(text);
        const char *separator = choices[i + 1] ? ", " : " or ";
        snprintf(text + used, size - used, "%s%s", i > 0 ? separator : "", choices[i]);
    }
}

static void describe_values(const Option *option, char *text, size_t size) {
    switch (option->kind) {
    case OPTION_FLAG: snprintf(text, size, "0 or 1"); break;
    case OPTION_INT: describe_range(option, "a whole number", text, size); break;
    case OPTION_FLOAT: describe_range(option, "a number", text, size); break;
    case OPTION_CHOICE: describe_choices(option->choices, text, size); break;
    case OPTION_NUMBERS:
        describe_range(option, option->whole ? "comma-separated whole numbers" : "comma-separated numbers",
                       text, size);
        break;
    case OPTION_TEXT:
    case OPTION_UNUSED: snprintf(text, size, "text"); break;
    }
}

OptionHelp option_describe(const Option *option) {
    OptionHelp help = {"", "none"};
    describe_values(option, help.accepts, sizeof help.accepts);
    if (option->required)
        snprintf(help.fallback, sizeof help.fallback, "required");
    else if (option->fallback_help)
        snprintf(help.fallback, sizeof help.fallback, "%s", option->fallback_help);
    else if (option->kind == OPTION_CHOICE && option->fallback >= 0)
        snprintf(help.fallback, sizeof help.fallback, "%s", option->choices[(int)option->fallback]);
    else if (option->kind == OPTION_FLAG || option->kind == OPTION_INT || option->kind == OPTION_FLOAT)
        snprintf(help.fallback, sizeof help.fallback, "%.7g", option->fallback);
    return help;
}

/* Where a count is wanted, 10.000 is more likely ten thousand than ten. */
static bool groups_thousands(const char *text) {
    return fnmatch("*([ ])[1-9]?([0-9])?([0-9])+(.[0-9][0-9][0-9])*([ ])", text, FNM_EXTMATCH) == 0;
}

static bool parse_number(const Option *option, const char *text, double *number) {
    bool whole = option->kind == OPTION_INT || option->whole;
    return text_to_number(text, number) && fabs(*number) <= (whole ? (double)INT_MAX : FLT_MAX) &&
           (!whole || (*number == floor(*number) && !groups_thousands(text))) && *number >= option->min &&
           (option->max == 0 || *number <= option->max);
}

/* A comma at the end is allowed. */
static bool parse_numbers(const Option *option, const char *value, Numbers *numbers) {
    char *copy = format_text("%s", value);
    bool valid = true;
    numbers->count = 0;
    for (char *rest = copy; valid && rest && *rest; numbers->count += valid)
        valid = numbers->count < MAX_NUMBERS &&
                parse_number(option, strsep(&rest, ","), &numbers->items[numbers->count]);
    free(copy);
    return valid;
}

static void *field_of(const Option *option, void *target) {
    return (char *)target + option->offset;
}

static void store(const Option *option, double number, const char *text, void *target) {
    void *field = field_of(option, target);
    switch (option->kind) {
    case OPTION_FLAG: *(bool *)field = number != 0; break;
    case OPTION_INT:
    case OPTION_CHOICE: *(int *)field = (int)number; break;
    case OPTION_FLOAT: *(float *)field = (float)number; break;
    case OPTION_TEXT: *(const char **)field = text; break;
    case OPTION_NUMBERS: *(Numbers *)field = (Numbers){}; break;
    case OPTION_UNUSED: break;
    }
}

static bool parse_value(const Option *option, const char *value, void *target) {
    if (option->kind == OPTION_NUMBERS)
        return parse_numbers(option, value, field_of(option, target));
    double number = 0;
    bool valid = true;
    if (option->kind == OPTION_INT || option->kind == OPTION_FLOAT) {
        valid = parse_number(option, value, &number);
    } else if (option->kind == OPTION_FLAG || option->kind == OPTION_CHOICE) {
        int index = find_word(option->kind == OPTION_FLAG ? FLAG_WORDS : option->choices, value);
        valid = index >= 0;
        number = option->kind == OPTION_FLAG ? index % 2 : index;
    }
    if (valid)
        store(option, number, value, target);
    return valid;
}

static const char *remedy(const Option *option, const char *value, Suggestion *suggestion) {
    double number = 0;
    if (*value == '"' || *value == '\'')
        return "; write it without quotes";
    if (option->kind == OPTION_FLOAT && strchr(value, ','))
        return "; write decimals with a point, not a comma";
    if (option->kind == OPTION_INT && strchr(value, ','))
        return "; write it without a comma";
    if ((option->kind == OPTION_INT || option->whole) && strstr(value, ".000"))
        return "; write it without a point";
    if (option->max == 0 && text_to_number(value, &number) && number > INT_MAX)
        return ", which is too large";
    /* The message lists the choices, and of just two the closer in spelling is a poor guess: 'gpu' is not
     * 'cpu'. */
    bool has_many = option->kind == OPTION_CHOICE && option->choices[1] && option->choices[2];
    for (int i = 0; has_many && option->choices[i]; i++)
        suggestion_offer(suggestion, option->choices[i]);
    return suggestion_text(suggestion);
}

bool option_parse(const Option *option, const char *value, Place place, void *target, Error *error) {
    if (parse_value(option, value, target))
        return true;
    if (option->kind == OPTION_NUMBERS && ((Numbers *)field_of(option, target))->count == MAX_NUMBERS)
        return FAIL_AT(error, place, "%s takes at most %d numbers", option->key, MAX_NUMBERS);
    Suggestion suggestion = {.typed = value};
    OptionHelp help = option_describe(option);
    return FAIL_AT(error, place, "%s must be %s, not '%.200s'%s", option->key, help.accepts, value,
                   remedy(option, value, &suggestion));
}

bool options_read(const Section *section, const Option *table, void *target, Error *error) {
    for (const Option *option = table; option->key; option++) {
        const Entry *entry = section_find(section, option->key);
        if (!entry && option->required)
            return FAIL_AT(error, section->place, "[%s] needs %s=", section->type, option->key);
        if (!entry)
            store(option, option->fallback, nullptr, target);
        else if (!option_parse(option, entry->value, entry->place, target, error))
            return false;
    }
    return true;
}

const Option *options_find(const Option *const *tables, Suggestion *suggestion) {
    for (; *tables; tables++) {
        for (const Option *option = *tables; option->key; option++) {
            if (option->kind != OPTION_UNUSED)
                suggestion_offer(suggestion, option->key);
            if (strcasecmp(option->key, suggestion->typed) == 0)
                return option;
        }
    }
    return nullptr;
}

bool options_check_keys(const Section *section, const Option *const *tables, Error *error) {
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        Suggestion suggestion = {.typed = entry->key};
        const Option *option = options_find(tables, &suggestion);
        if (!option)
            return FAIL_AT(error, entry->place, "[%s] has no option '%s'%s", section->type, entry->key,
                           suggestion_text(&suggestion));
        double number = 0;
        if (option->only &&
            !(text_to_number(entry->value, &number) && number == strtod(option->only, nullptr)))
            return FAIL_AT(error, entry->place, "nnc lacks darknet's %s=%.60s; remove it, or write %s=%s",
                           entry->key, entry->value, entry->key, option->only);
        if (option->kind == OPTION_UNUSED && !option->only)
            notice_at(entry->place, "%s has no effect in nnc", entry->key);
    }
    return true;
}
