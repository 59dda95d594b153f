#include "tasks/automatic.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { STAND_IN_SIZE = 224, STAND_IN_CHANNELS = 3, STAND_IN_CLASSES = 10 };

/* A side that has been scaled is a multiple of this, so that it halves evenly a few times. */
enum { SIDE_STEP = 8 };

static const char *const INPUT_KEYS[] = {"width", "height", "channels", "inputs", "shape"};
static const char *const HEAD_KEYS[] = {"output", "filters"};

static bool says(const Entry *entry, const char *word) {
    return entry && strcasecmp(entry->value, word) == 0;
}

static void set_if_absent(Section *section, const char *key, int64_t number) {
    if (!section_find(section, key))
        section_set_number(section, key, number);
}

/* `auto` means the same as an absent key. */
static void remove_auto(Section *net) {
    for (int i = 0; i < COUNT_OF(INPUT_KEYS); i++)
        if (says(section_find(net, INPUT_KEYS[i]), "auto"))
            section_remove(net, INPUT_KEYS[i]);
}

static int image_keys_given(const Section *net) {
    return !!section_find(net, "width") + !!section_find(net, "height") + !!section_find(net, "channels");
}

static bool input_is_settled(const Section *net) {
    return image_keys_given(net) == 3 || section_find(net, "inputs") || section_find(net, "shape");
}

/* 0 if it is absent. A bad value is left for net_create to report. */
static double given_side(const Section *net, const char *key) {
    const Entry *entry = section_find(net, key);
    return entry ? fmax(strtod(entry->value, nullptr), 0) : 0;
}

/* The other side of a picture whose known side becomes `size`. */
static int proportional_side(int other, int known, double size) {
    double exact = other * size / known;
    bool evened = other != known && size != known && exact > SIDE_STEP;
    return (int)CLAMP(evened ? round(exact / SIDE_STEP) * SIDE_STEP : round(exact), 1, MAX_IMAGE_SIDE);
}

/* Keeps the pictures' proportions: to a side that is given, or else within the cap. */
static Shape fit_pictures(const Section *net, Shape natural, int max_size) {
    int width = shape_width(natural), height = shape_height(natural), channels = shape_channels(natural);
    double given_width = given_side(net, "width"), given_height = given_side(net, "height");
    if (given_width > 0 || given_height > 0)
        return image_shape(1, channels, proportional_side(height, width, given_width),
                           proportional_side(width, height, given_height));
    int longer = MAX(width, height), size = MIN(longer, max_size);
    return image_shape(1, channels, MIN(proportional_side(height, longer, size), size),
                       MIN(proportional_side(width, longer, size), size));
}

static bool resolve_input(Section *net, const Dataset *dataset, int max_size, Error *error) {
    remove_auto(net);
    if (input_is_settled(net))
        return true;
    Shape shape = image_shape(1, STAND_IN_CHANNELS, STAND_IN_SIZE, STAND_IN_SIZE);
    if (dataset && !dataset_natural_shape(dataset, &shape, error))
        return false;
    if (!shape.channels_last) {
        if (image_keys_given(net) > 0)
            return FAIL_AT(error, net->place,
                           "each sample is a flat list of %lld values; give all of width, height and "
                           "channels, or none",
                           (long long)shape_sample_count(shape));
        section_set_number(net, "inputs", shape_sample_count(shape));
        return true;
    }
    if (!dataset || dataset_resizable(dataset))
        shape = fit_pictures(net, shape, max_size);
    set_if_absent(net, "width", shape_width(shape));
    set_if_absent(net, "height", shape_height(shape));
    set_if_absent(net, "channels", shape_channels(shape));
    if (!dataset)
        notice("with no data to go by, the input is taken to be width=%s height=%s channels=%s",
               section_find(net, "width")->value, section_find(net, "height")->value,
               section_find(net, "channels")->value);
    return true;
}

static const Entry *first_use_of_classes(const Config *config) {
    for (const Section *layer = config->sections + 1; layer < config->sections + config->section_count;
         layer++)
        for (int i = 0; i < COUNT_OF(HEAD_KEYS); i++)
            if (says(section_find(layer, HEAD_KEYS[i]), "classes"))
                return section_find(layer, HEAD_KEYS[i]);
    return nullptr;
}

/* Darknet's classifiers end in [softmax] and [cost]. */
static bool ends_like_a_classifier(const Config *config) {
    const Section *last = &config->sections[config->section_count - 1];
    return strcmp(last->type, "cost") != 0 || strcmp(last[-1].type, "softmax") == 0 ||
           strcmp(last[-1].type, "soft") == 0;
}

bool automatic_wants_labels(const Config *config) {
    ModelSettings settings;
    Error reported_later;
    if (section_find(&config->sections[0], "classify"))
        return !options_read(&config->sections[0], model_options, &settings, &reported_later) ||
               settings.classify;
    if (says(section_find(&config->sections[config->section_count - 1], "targets"), "indices"))
        return false; /* y has a class number for each step or pixel */
    return ends_like_a_classifier(config) || first_use_of_classes(config);
}

static bool resolve_classes(Config *config, const Dataset *dataset, Error *error) {
    const Entry *use = first_use_of_classes(config);
    if (!use)
        return true;
    if (dataset && dataset->unlabelled)
        return FAIL_AT(error, use->place, "with classify=0 the data has no classes; give %s a number",
                       use->key);
    if (!dataset)
        notice("with no data to go by, there are taken to be %d classes", STAND_IN_CLASSES);
    if (!ends_like_a_classifier(config)) /* the word that tells is about to go */
        set_if_absent(&config->sections[0], "classify", 1);
    for (Section *layer = config->sections + 1; layer < config->sections + config->section_count; layer++)
        for (int i = 0; i < COUNT_OF(HEAD_KEYS); i++)
            if (says(section_find(layer, HEAD_KEYS[i]), "classes"))
                section_set_number(layer, HEAD_KEYS[i], dataset ? dataset->classes.count : STAND_IN_CLASSES);
    return true;
}

bool automatic_resolve(Config *config, const Dataset *dataset, int max_size, Error *error) {
    return resolve_input(&config->sections[0], dataset, max_size, error) &&
           resolve_classes(config, dataset, error);
}

void automatic_resolve_pictures(Model *model, const Dataset *dataset) {
    Section *net = &model->config->sections[0];
    if (section_find(net, "pictures") || !model->preprocessing.input.channels_last ||
        dataset_matches_pictures(dataset, &model->preprocessing))
        return;
    section_set_number(net, "pictures", 0);
    model->preprocessing.pictures = false;
}

static void inherit_key(Section *net, const Section *source, const char *key) {
    const Entry *entry = section_find(source, key);
    if (entry && !section_find(net, key))
        section_set(net, key, entry->value, net->place);
}

static void inherit_input(Section *net, const Section *source) {
    remove_auto(net);
    if (section_find(net, "width") || section_find(net, "height"))
        inherit_key(net, source, "channels"); /* the other side keeps the data's proportions */
    else if (!input_is_settled(net))
        for (int i = 0; i < COUNT_OF(INPUT_KEYS); i++)
            inherit_key(net, source, INPUT_KEYS[i]);
    inherit_key(net, source, "mean");
    inherit_key(net, source, "std");
    if (!section_find(net, "resize") && !section_find(net, "letter_box")) {
        inherit_key(net, source, "resize");
        inherit_key(net, source, "letter_box");
    }
}

/* The section of head_size_entry. */
static Section *find_head(const Config *config, const Entry **entry) {
    for (Section *layer = config->sections + config->section_count - 1; layer > config->sections; layer--)
        for (int i = 0; i < COUNT_OF(HEAD_KEYS); i++) {
            *entry = section_find(layer, HEAD_KEYS[i]);
            if (*entry)
                return layer;
        }
    *entry = nullptr;
    return nullptr;
}

const Entry *head_size_entry(const Config *config) {
    const Entry *entry = nullptr;
    find_head(config, &entry);
    return entry;
}

void automatic_inherit(Config *config, const Model *source) {
    inherit_input(&config->sections[0], &source->config->sections[0]);
    const Entry *size = nullptr, *source_size = head_size_entry(source->config);
    Section *head = find_head(config, &size);
    bool counts_classes = source_size && strtol(source_size->value, nullptr, 10) == source->classes.count;
    if (head && counts_classes && !entry_is_override(size) && automatic_wants_labels(config))
        section_set(head, size->key, "classes", size->place);
}
