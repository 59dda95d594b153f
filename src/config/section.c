#include "config/section.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static char *lower_case_copy(const char *text) {
    char *copy = format_text("%s", text);
    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return copy;
}

Section section_create(const char *type, Place place) {
    return (Section){.type = lower_case_copy(type), .place = place};
}

static Place moved(Place place, const char *file) {
    return (Place){file ? file : place.file, place.line};
}

Section section_copy(const Section *section, const char *file) {
    Section copy = section_create(section->type, moved(section->place, file));
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        APPEND(copy.entries, copy.entry_count,
               (Entry){format_text("%s", entry->key), format_text("%s", entry->value),
                       moved(entry->place, file)});
    }
    return copy;
}

void section_free(Section *section) {
    for (int i = 0; i < section->entry_count; i++) {
        free(section->entries[i].key);
        free(section->entries[i].value);
    }
    free(section->entries);
    free(section->type);
}

static Entry *find_entry(const Section *section, const char *key) {
    for (int i = 0; i < section->entry_count; i++)
        if (strcasecmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return nullptr;
}

const Entry *section_find(const Section *section, const char *key) {
    return find_entry(section, key);
}

Place section_place_of(const Section *section, const char *key) {
    const Entry *entry = find_entry(section, key);
    return entry ? entry->place : section->place;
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

void section_set_number(Section *section, const char *key, long long number) {
    char *text = format_text("%lld", number);
    section_set(section, key, text, section_place_of(section, key));
    free(text);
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
