#include "config/blocks.h"

#include "base/memory.h"
#include "base/suggest.h"
#include "config/scope.h"

#include <math.h>
#include <string.h>

enum { MAX_DEPTH = 16, MAX_EXPANDED_SECTIONS = 20000 };

/* The default of a parameter that every use must give. */
static const char REQUIRED[] = "?";

/* A use hands these on to each of its layers that lacks them. */
static const char *const INHERITED_KEYS[] = {"learning_rate", "stopbackward", nullptr};

/* A section on its way to becoming layers. */
typedef struct {
    Section section; /* a copy, which overrides and first_KEY change */
    const char *path;
    bool named; /* otherwise the path is made up, as a prefix for the names inside a block */
    const Binding *bindings;
    int layer; /* its input, and once it has been expanded, its output */
} Step;

static int layer_count(const Scope *scope) {
    return scope->expansion->config->section_count - 1;
}

static const Block *block_of(const Scope *scope, const Section *section) {
    return outline_find(&scope->expansion->outline, section->type);
}

/* The name of such a block's use passes to its section. */
static bool is_wrapper(const Block *block) {
    return block->heading && block->section_count == 1 && !section_find(&block->sections[0], "name");
}

static bool use_takes(const Block *block, const char *key) {
    key = key_after_first(key) ? key_after_first(key) : key;
    return section_find(block->heading, key) || key_is_structural(key) ||
           word_is_among(key, INHERITED_KEYS) || strcmp(key, "share") == 0;
}

/* A wrapper leaves other keys than its own to the section inside. A new name waits for the finished layer. */
static void apply_overrides(const Scope *scope, Section *section, const char *path) {
    Config *config = scope->expansion->config;
    const Block *block = block_of(scope, section);
    for (int i = 0; i < config->override_count; i++) {
        Override *override = &config->overrides[i];
        if (override->applied || strcmp(override->target, path) != 0 ||
            strcasecmp(override->key, "name") == 0 ||
            (block && is_wrapper(block) && !use_takes(block, override->key)))
            continue;
        section_set(section, override->key, override->value, (Place){COMMAND_LINE, 0});
        override->applied = true;
    }
}

/* Refuses a key that `definitions` lacks, unless the section is a use of `block` that takes it anyway. */
static bool check_keys(const Section *section, const Section *definitions, const Block *block, Error *error) {
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        if (block ? use_takes(block, entry->key) : section_find(definitions, entry->key) != nullptr)
            continue;
        Suggestion suggestion = {.typed = entry->key};
        for (int j = 0; j < definitions->entry_count; j++)
            suggestion_offer(&suggestion, definitions->entries[j].key);
        suggestion_offer(&suggestion, "repeat");
        return FAIL_AT(error, entry->place, "[%s], defined on line %d, has no '%s'%s", section->type,
                       definitions->place.line, entry->key, suggestion_text(&suggestion));
    }
    return true;
}

static bool refers_to_layers(const Section *section, const char *key) {
    return word_is_among(key, (const char *const[]){"from", "share", "share_index", nullptr}) ||
           (strcmp(key, "layers") == 0 && strcmp(section->type, "route") == 0) ||
           (strcmp(key, "mask") == 0 &&
            word_is_among(section->type, (const char *const[]){"attention", "self_attention", nullptr}));
}

/* These layers read no previous one, and refuse input=. */
static bool takes_no_input(const Section *section) {
    return word_is_among(section->type, (const char *const[]){"input", "parameter", "route", nullptr});
}

/* How the next layer refers to these: by name, or else by counting back. Null after a failure. */
static const char *spell(const Scope *scope, const References *references) {
    const char *list = "";
    for (int i = 0; i < references->count; i++) {
        int layer = references->layers[i];
        const Entry *name =
            layer < 0 ? nullptr : section_find(&scope->expansion->config->sections[layer + 1], "name");
        if (name && !expansion_spend(scope->expansion, strlen(list) + strlen(name->value), name->place))
            return nullptr;
        const char *comma = i > 0 ? "," : "";
        list = expansion_keep(scope->expansion,
                              name ? format_text("%s%s%s", list, comma, name->value)
                                   : format_text("%s%s%d", list, comma, layer - layer_count(scope)));
    }
    return list;
}

static bool copy_entry(const Scope *scope, const Step *step, const Entry *entry, Section *layer) {
    References references;
    const char *value = nullptr;
    if (!refers_to_layers(layer, entry->key))
        value = scope_evaluate(scope, step->bindings, entry);
    else if (scope_resolve(scope, step->bindings, entry, &references))
        value = spell(scope, &references);
    if (value)
        section_set(layer, entry->key, value, entry->place);
    return value != nullptr;
}

static bool add_layer(const Scope *scope, Step *step) {
    const Section *section = &step->section;
    Section layer = section_create(section->type, section->place);
    if (step->named)
        section_set(&layer, "name", step->path, section_place_of(section, "name"));
    const char *input = spell(scope, &(References){{step->layer}, 1});
    bool needs_input = takes_no_input(section) ? section_find(section, "input") != nullptr
                                               : step->layer != layer_count(scope) - 1;
    if (input && needs_input)
        section_set(&layer, "input", input, section_place_of(section, "input"));
    bool copied = input != nullptr;
    for (int i = 0; copied && i < section->entry_count; i++)
        copied = key_is_structural(section->entries[i].key) ||
                 copy_entry(scope, step, &section->entries[i], &layer);
    step->layer = layer_count(scope);
    APPEND(scope->expansion->config->sections, scope->expansion->config->section_count, layer);
    return copied;
}

/* Arguments are worked out where the use is, and defaults inside the block. */
static bool bind_parameters(const Scope *outer, const Step *use, Scope *inner) {
    const Section *heading = inner->block->heading;
    bind_text(inner, &inner->bindings, "input", BLOCK_INPUT);
    for (int i = 0; i < heading->entry_count; i++) {
        Entry fallback = heading->entries[i];
        fallback.place.file = inner->trail;
        const Entry *argument = section_find(&use->section, fallback.key);
        if (!argument && strcmp(fallback.value, REQUIRED) == 0)
            return FAIL_AT(outer->expansion->error, use->section.place,
                           "[%s], defined on line %d, needs %s=", use->section.type, heading->place.line,
                           fallback.key);
        if (argument ? !bind_entry(outer, use->bindings, &inner->bindings, argument)
                     : !bind_entry(inner, inner->bindings, &inner->bindings, &fallback))
            return false;
    }
    return true;
}

static bool hand_on_keys(const Scope *scope, const Step *use, const Block *block, int first_layer) {
    for (int i = 0; i < use->section.entry_count; i++) {
        const Entry *entry = &use->section.entries[i];
        if (!word_is_among(entry->key, INHERITED_KEYS) || section_find(block->heading, entry->key))
            continue;
        const char *value = scope_evaluate(scope, use->bindings, entry);
        for (int index = first_layer; value && index < layer_count(scope); index++) {
            Section *layer = &scope->expansion->config->sections[index + 1];
            if (!section_find(layer, entry->key))
                section_set(layer, entry->key, value, entry->place);
        }
        if (!value)
            return false;
    }
    return true;
}

/* The layers of a use with share= pair off with as many layers that end where the other use does. */
static bool pair_off_layers(const Scope *scope, const Step *use, const Block *block, int first_layer) {
    const Entry *entry = section_find(&use->section, "share");
    References other;
    if (!entry || section_find(block->heading, "share"))
        return true;
    if (!scope_resolve(scope, use->bindings, entry, &other))
        return false;
    int distance = layer_count(scope) - 1 - other.layers[0];
    Section *layers = scope->expansion->config->sections + 1;
    for (int index = first_layer; index < layer_count(scope); index++) {
        if (other.count != 1 || index < distance ||
            strcmp(layers[index - distance].type, layers[index].type) != 0)
            return FAIL_AT(scope->expansion->error, entry->place,
                           "share= must name one earlier use of [%s] that has the same layers",
                           use->section.type);
        if (section_find(&layers[index], "share") || section_find(&layers[index], "share_index"))
            continue;
        const Entry *name = section_find(&layers[index - distance], "name");
        char *lender = name ? format_text("%s", name->value) : format_text("%d", -distance);
        section_set(&layers[index], "share", expansion_keep(scope->expansion, lender), entry->place);
        if (!expansion_spend(scope->expansion, strlen(lender), entry->place))
            return false;
    }
    return true;
}

static const char *add_trail(Config *config, const Section *use) {
    APPEND(config->trails, config->trail_count,
           format_text("%s:%d: in [%.60s] at %s", use->place.file, use->place.line, use->type,
                       basename(config->file)));
    return config->trails[config->trail_count - 1];
}

static bool expand_sections(Scope *scope, Step *use);

/* NOLINTBEGIN(misc-no-recursion): at most MAX_DEPTH blocks deep */
static bool expand_use(const Scope *scope, Step *use, const Block *block) {
    Expansion *expansion = scope->expansion;
    if (scope->depth == MAX_DEPTH)
        return FAIL_AT(expansion->error, ((Place){expansion->config->file, use->section.place.line}),
                       "blocks are nested past the limit of %d; does [%s] use itself?", MAX_DEPTH,
                       block->name);
    Scope inner = {.expansion = expansion,
                   .block = block,
                   .path = expansion_keep(expansion, format_text("%s.", use->path)),
                   .trail = add_trail(expansion->config, &use->section),
                   .bindings = expansion->globals,
                   .depth = scope->depth + 1};
    int first_layer = layer_count(scope);
    return check_keys(&use->section, block->heading, block, expansion->error) &&
           bind_parameters(scope, use, &inner) && expand_sections(&inner, use) &&
           hand_on_keys(scope, use, block, first_layer) && pair_off_layers(scope, use, block, first_layer);
}

/* Leaves the number alone if the key is absent. */
static bool read_number(const Scope *scope, const Step *step, const char *key, double *number) {
    const Entry *entry = section_find(&step->section, key);
    return !entry ||
           evaluate_number(entry->value, step->bindings, entry->place, number, scope->expansion->error);
}

static bool read_input(const Scope *scope, Step *step) {
    const Entry *entry = section_find(&step->section, "input");
    References references = {{step->layer}, 1};
    if (entry && !scope_resolve(scope, step->bindings, entry, &references))
        return false;
    step->layer = references.layers[0];
    return references.count == 1 ||
           FAIL_AT(scope->expansion->error, section_place_of(&step->section, "input"),
                   "input= takes one layer");
}

static bool expand_once(const Scope *scope, Step *step) {
    double wanted = 1;
    if (!read_input(scope, step) || !read_number(scope, step, "if", &wanted))
        return false;
    const Block *block = block_of(scope, &step->section);
    return wanted == 0 || (block ? expand_use(scope, step, block) : add_layer(scope, step));
}

static bool count_step(Expansion *expansion, const Step *step) {
    const Section *section = &step->section;
    if (++expansion->sections > MAX_EXPANDED_SECTIONS)
        return FAIL_AT(expansion->error, section->place,
                       "with its blocks and repeats written out, this cfg is past the limit of %d sections",
                       MAX_EXPANDED_SECTIONS);
    size_t bytes = strlen(section->type) + strlen(step->path);
    for (int i = 0; i < section->entry_count; i++)
        bytes += strlen(section->entries[i].key) + strlen(section->entries[i].value);
    return expansion_spend(expansion, bytes, section->place);
}

/* The section as repetition `index` has it. */
static Section repetition_of(const Section *section, int index) {
    Section copy = section_copy(section, nullptr);
    section_remove(&copy, "repeat");
    section_remove(&copy, "input");
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        const char *key = key_after_first(entry->key);
        if (key && index == 0)
            section_set(&copy, key, entry->value, entry->place);
        if (key)
            section_remove(&copy, entry->key);
    }
    return copy;
}

/* Refuses the keys that only a section with repeat= can have. */
static bool check_single(const Section *section, Error *error) {
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        if (strcmp(entry->key, "repeat") == 0)
            return FAIL_AT(error, entry->place, "one repetition cannot have a repeat= of its own");
        if (key_after_first(entry->key))
            return FAIL_AT(error, entry->place, "%s needs repeat=; without it, write %s", entry->key,
                           key_after_first(entry->key));
    }
    return true;
}

static bool expand_repetition(const Scope *scope, Step *whole, int index) {
    Expansion *expansion = scope->expansion;
    Step step = *whole;
    step.section = repetition_of(&whole->section, index);
    step.path = expansion_keep(expansion, format_text("%s.%d", whole->path, index));
    bind_text(scope, &step.bindings, "index", expansion_keep(expansion, format_text("%d", index)));
    apply_overrides(scope, &step.section, step.path);
    bool expanded = count_step(expansion, &step) && check_single(&step.section, expansion->error) &&
                    expand_once(scope, &step) &&
                    (!step.named || declare_name(expansion, step.path, step.layer, step.section.place));
    section_free(&step.section);
    whole->layer = step.layer;
    return expanded;
}

static bool expand_step(const Scope *scope, Step *step) {
    Error *error = scope->expansion->error;
    apply_overrides(scope, &step->section, step->path);
    if (!count_step(scope->expansion, step))
        return false;
    if (!section_find(&step->section, "repeat"))
        return check_single(&step->section, error) && expand_once(scope, step);
    double count = 0;
    if (!read_number(scope, step, "repeat", &count) || !read_input(scope, step))
        return false;
    if (count < 0 || count != floor(count))
        return FAIL_AT(error, section_place_of(&step->section, "repeat"),
                       "repeat must be a whole number from 0 up, not %g", count);
    for (int index = 0; index < count; index++)
        if (!expand_repetition(scope, step, index))
            return false;
    return true;
}

/* Expands the section at the scope's position. */
static bool expand_section(Scope *scope, const Step *use) {
    Expansion *expansion = scope->expansion;
    const Section *written = &scope->block->sections[scope->position];
    const Entry *name = section_find(written, "name");
    if (name && strpbrk(name->value, " \t"))
        return FAIL_AT(expansion->error, ((Place){scope->trail, name->place.line}),
                       "the name '%.60s' has a blank; is an = missing?", name->value);
    Step step = {section_copy(written, scope->trail), use->path, use->named, scope->bindings,
                 scope->outputs[scope->position]};
    if (!is_wrapper(scope->block)) {
        step.named = name != nullptr;
        step.path = expansion_keep(
            expansion, name ? format_text("%s%s", scope->path, name->value)
                            : format_text("%s%s_%d", scope->path, written->type, scope->position));
    }
    bool expanded =
        expand_step(scope, &step) &&
        (!name || declare_name(expansion, step.path, step.layer, section_place_of(&step.section, "name")));
    scope->outputs[scope->position + 1] = step.layer;
    section_free(&step.section);
    return expanded;
}

static bool expand_sections(Scope *scope, Step *use) {
    int count = scope->block->section_count;
    scope->outputs = expansion_keep(scope->expansion, allocate((size_t)count + 1, sizeof *scope->outputs));
    scope->outputs[0] = use->layer;
    for (scope->position = 0; scope->position < count; scope->position++)
        if (!expand_section(scope, use))
            return false;
    use->layer = scope->outputs[count];
    return true;
}
/* NOLINTEND(misc-no-recursion) */

/* Every scope sees the keys of [net], as $net.KEY, and the constants. */
static bool bind_globals(Scope *scope, Section *constants) {
    Expansion *expansion = scope->expansion;
    const Section *net = &expansion->config->sections[0];
    for (int i = 0; i < net->entry_count; i++)
        bind_text(scope, &scope->bindings,
                  expansion_keep(expansion, format_text("net.%s", net->entries[i].key)),
                  net->entries[i].value);
    bind_text(scope, &scope->bindings, "input", BLOCK_INPUT);
    if (expansion->outline.constants) {
        *constants = section_copy(expansion->outline.constants, nullptr);
        apply_overrides(scope, constants, "constants");
        if (!check_keys(constants, expansion->outline.constants, nullptr, expansion->error))
            return false;
    }
    for (int i = 0; i < constants->entry_count; i++)
        if (!bind_entry(scope, scope->bindings, &scope->bindings, &constants->entries[i]))
            return false;
    expansion->globals = scope->bindings;
    return true;
}

bool expand_blocks(Config *config, Error *error) {
    Expansion expansion = {.config = config, .error = error};
    Scope scope = {
        .expansion = &expansion, .block = &expansion.outline.main, .path = "", .trail = config->file};
    Section constants = {};
    Step net = {.path = "", .layer = -1};
    bool expanded = outline_read(&expansion.outline, config->written, error) &&
                    bind_globals(&scope, &constants) && expand_sections(&scope, &net);
    if (expanded && net.layer != layer_count(&scope) - 1)
        expanded = FAIL_AT(error, scope.block->sections[scope.position - 1].place,
                           "this section is skipped, and would pass on another layer than the last; "
                           "end the net with a [route] to that layer");
    section_free(&constants);
    expansion_free(&expansion);
    return expanded;
}
