#include "train/resume.h"

#include "base/memory.h"
#include "formats/json.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char REMEDY[] = "a resumed run can change only its length; to change more, start a new one with "
                             "--weights";

static char *key_of(const char *assignment) {
    return format_text("%.*s", (int)strcspn(assignment, "= "), assignment);
}

static bool is_replaced(const char *assignment, const RunRequest *request) {
    char *key = key_of(assignment);
    bool replaced = false;
    for (int i = 0; i < request->override_count && !replaced; i++) {
        char *newer = key_of(request->overrides[i]);
        replaced =
            strcasecmp(key, newer) == 0 ||
            (key_gives_length(newer) && (key_gives_length(key) || strcasecmp(key, "min_batches") == 0));
        free(newer);
    }
    free(key);
    return replaced;
}

bool resume_overrides(const RunRequest *request, History *history, Error *error) {
    json_t *earlier = history->overrides;
    history->overrides = json_array();
    bool applied = true;
    for (size_t i = 0; i < json_array_size(earlier) && applied; i++) {
        const char *assignment = json_string_value(json_array_get(earlier, i));
        if (!assignment || is_replaced(assignment, request))
            continue;
        applied = config_override(request->config, assignment, error);
        json_array_append_new(history->overrides, json_text(assignment));
    }
    for (int i = 0; i < request->override_count; i++)
        json_array_append_new(history->overrides, json_text(request->overrides[i]));
    json_decref(earlier);
    return applied;
}

static const char *value_of(const Section *section, const char *key) {
    const Entry *entry = section_find(section, key);
    return entry ? entry->value : "";
}

static bool same_value(const Section *one, const Section *other, const char *key) {
    return strcmp(value_of(one, key), value_of(other, key)) == 0;
}

static void adopt_changeable_keys(Section *stored, const Section *requested) {
    bool same_length =
        same_value(stored, requested, "epochs") && same_value(stored, requested, "max_batches");
    for (int i = 0; i < requested->entry_count; i++) {
        const Entry *entry = &requested->entries[i];
        if (key_gives_length(entry->key) || (key_follows_length(entry->key) && !same_length) ||
            strcmp(entry->key, "cache_mib") == 0)
            section_set(stored, entry->key, entry->value, entry->place);
    }
    section_remove(stored, section_find(requested, "epochs") ? "max_batches" : "epochs");
}

static bool compare_sections(const Section *stored, const Section *requested, Error *error) {
    if (strcmp(stored->type, requested->type) != 0)
        return FAIL_AT(error, requested->place, "the run has [%s] here, not [%s]; %s", stored->type,
                       requested->type, REMEDY);
    for (int i = 0; i < stored->entry_count; i++) {
        const Entry *entry = &stored->entries[i];
        const Entry *now = section_find(requested, entry->key);
        if (!now || strcmp(now->value, entry->value) != 0)
            return FAIL_AT(error, now ? now->place : requested->place, "the run was started with %s=%s; %s",
                           entry->key, entry->value, REMEDY);
    }
    for (int i = 0; i < requested->entry_count; i++)
        if (!section_find(stored, requested->entries[i].key))
            return FAIL_AT(error, requested->entries[i].place, "the run was started without %s; %s",
                           requested->entries[i].key, REMEDY);
    return true;
}

bool resume_config(Config *stored, const Config *requested, Error *error) {
    if (stored->section_count != requested->section_count)
        return FAIL_AT(error, (Place){.file = requested->file}, "this has %d layers, and the run has %d; %s",
                       requested->section_count - 1, stored->section_count - 1, REMEDY);
    adopt_changeable_keys(&stored->sections[0], &requested->sections[0]);
    for (int i = 0; i < stored->section_count; i++)
        if (!compare_sections(&stored->sections[i], &requested->sections[i], error))
            return false;
    return true;
}
