#include "config/scope.h"

#include "base/memory.h"
#include "base/suggest.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    int layer, line;
} Label;

void *expansion_keep(Expansion *expansion, void *memory) {
    APPEND(expansion->kept, expansion->kept_count, memory);
    return memory;
}

bool expansion_spend(Expansion *expansion, size_t bytes, Place place) {
    expansion->bytes += bytes;
    return expansion->bytes <= MAX_CONFIG_BYTES ||
           FAIL_AT(expansion->error, place,
                   "with its blocks written out, this cfg is past the limit of %d bytes", MAX_CONFIG_BYTES);
}

void expansion_free(Expansion *expansion) {
    tdestroy(expansion->labels, free);
    for (int i = 0; i < expansion->kept_count; i++)
        free(expansion->kept[i]);
    free((void *)expansion->kept);
    outline_free(&expansion->outline);
}

static int compare_labels(const void *one, const void *other) {
    return strcmp(((const Label *)one)->name, ((const Label *)other)->name);
}

static const Label *find_label(const Expansion *expansion, const char *name) {
    const Label *const *found = tfind(&(Label){name}, &expansion->labels, compare_labels);
    return found ? *found : nullptr;
}

bool declare_name(Expansion *expansion, const char *name, int layer, Place place) {
    const Label *earlier = find_label(expansion, name);
    if (earlier)
        return FAIL_AT(expansion->error, place, "the name '%s' is in use on line %d; choose another", name,
                       earlier->line);
    Label *label = allocate(1, sizeof *label);
    *label = (Label){name, layer, place.line};
    if (!tsearch(label, &expansion->labels, compare_labels))
        abort();
    return true;
}

const char *scope_evaluate(const Scope *scope, const Binding *bindings, const Entry *entry) {
    Expansion *expansion = scope->expansion;
    const char *value =
        expansion_keep(expansion, evaluate_value(entry->value, bindings, entry->place, expansion->error));
    return value && expansion_spend(expansion, strlen(entry->value) + strlen(value), entry->place) ? value
                                                                                                   : nullptr;
}

static void push(const Binding **bindings, Binding binding) {
    Binding *copy = expansion_keep(binding.scope->expansion, allocate(1, sizeof *copy));
    *copy = binding;
    copy->next = *bindings;
    *bindings = copy;
}

void bind_text(const Scope *scope, const Binding **bindings, const char *name, const char *value) {
    push(bindings, (Binding){name, value, .written = value, .scope = scope});
}

bool bind_entry(const Scope *scope, const Binding *visible, const Binding **bindings, const Entry *entry) {
    const char *value = scope_evaluate(scope, visible, entry);
    if (value)
        push(bindings,
             (Binding){entry->key, value, .written = entry->value, .scope = scope, .visible = visible});
    return value != nullptr;
}

/* Negative numbers count sections as they are written, and the others layers as they come out. */
static bool resolve_number(const Scope *scope, double number, const Entry *entry, int *layer) {
    Error *error = scope->expansion->error;
    int layers = scope->expansion->config->section_count - 1;
    if (number >= 0 && scope->depth > 0)
        return FAIL_AT(error, entry->place, "'%s' has %g, but a block cannot use indices; name the layer",
                       entry->key, number);
    if (number != floor(number) || number >= layers || -number > scope->position + 1)
        return FAIL_AT(error, entry->place, "'%s' has %g, which is no earlier layer%s", entry->key, number,
                       scope->depth > 0 ? " of this block, nor its input" : "");
    *layer = number >= 0 ? (int)number : scope->outputs[scope->position + 1 + (int)number];
    return true;
}

static bool resolve_name(const Scope *scope, const char *name, const Entry *entry, int *layer) {
    const char *full_name = expansion_keep(scope->expansion, format_text("%s%s", scope->path, name));
    const Label *label = find_label(scope->expansion, full_name);
    if (label || strcmp(full_name, "input") == 0) {
        *layer = label ? label->layer : -1;
        return true;
    }
    Suggestion suggestion = {.typed = name};
    suggestion_offer(&suggestion, BLOCK_INPUT);
    for (int i = 0; i < scope->position; i++) {
        const Entry *other = section_find(&scope->block->sections[i], "name");
        if (other)
            suggestion_offer(&suggestion, other->value);
    }
    const char *remedy = scope->depth > 0 ? "; pass one from outside the block as a parameter" : "";
    return FAIL_AT(scope->expansion->error, entry->place,
                   "'%s' has '%.200s', but no earlier layer is called that%s", entry->key, name,
                   suggestion.best ? suggestion_text(&suggestion) : remedy);
}

static bool resolve_item(const Scope *scope, const Binding *bindings, const char *item, const Entry *entry,
                         References *references) {
    Error *error = scope->expansion->error;
    if (references->count == MAX_REFERENCES)
        return FAIL_AT(error, entry->place, "'%s' has over %d layers", entry->key, MAX_REFERENCES);
    int *layer = &references->layers[references->count++];
    double number = 0;
    if (strcmp(item, BLOCK_INPUT) == 0) {
        *layer = scope->outputs[0];
        return true;
    }
    if (strchr(item, '$'))
        return evaluate_number(item, bindings, entry->place, &number, error) &&
               resolve_number(scope, number, entry, layer);
    return text_to_number(item, &number) ? resolve_number(scope, number, entry, layer)
                                         : resolve_name(scope, item, entry, layer);
}

/* NOLINTNEXTLINE(misc-no-recursion): a binding sees only earlier ones */
static bool resolve_list(const Scope *scope, const Binding *bindings, const char *list, const Entry *entry,
                         References *references) {
    char *items = format_text("%s", list);
    bool resolved = expansion_spend(scope->expansion, strlen(list) + strlen(scope->path), entry->place);
    for (char *rest = items; resolved && rest && *rest;) {
        const char *item = text_trim(strsep(&rest, ","));
        const Binding *binding = binding_named(item, bindings);
        resolved = binding
                       ? resolve_list(binding->scope, binding->visible, binding->written, entry, references)
                       : resolve_item(scope, bindings, item, entry, references);
    }
    free(items);
    return resolved;
}

bool scope_resolve(const Scope *scope, const Binding *bindings, const Entry *entry, References *references) {
    references->count = 0;
    return resolve_list(scope, bindings, entry->value, entry, references);
}
