/* Labels and the names of their classes. */
#include "data/layout.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The column of a row's only 1 among zeros, or -1. */
static int one_hot_column(const float *row, int columns) {
    int found = -1;
    for (int column = 0; column < columns; column++) {
        if (row[column] != 0 && (row[column] != 1 || found >= 0))
            return -1;
        found = row[column] == 1 ? column : found;
    }
    return found;
}

static bool read_label(const Npy *labels, int sample, float *row, int *label, Error *error) {
    int columns = (int)npy_sample_count(labels);
    npy_read_floats(labels, sample, row);
    if (columns > 1) {
        *label = one_hot_column(row, columns);
        return *label >= 0 ||
               FAIL(error, "%s[%d]: the row is not one-hot; each sample needs exactly one class",
                    labels->path, sample);
    }
    if (!(row[0] >= 0 && row[0] < MAX_CLASSES && row[0] == floorf(row[0])))
        return FAIL(error, "%s[%d]: the label %g is not a class number; those are whole, from 0 to %d",
                    labels->path, sample, row[0], MAX_CLASSES - 1);
    *label = (int)row[0];
    return true;
}

bool dataset_label_array(Dataset *dataset, SplitKind split, const Npy *labels, Error *error) {
    const Npy *samples = &dataset_source(dataset, split)->array;
    Place place = {labels->path, 0};
    if (labels->sizes[0] != samples->sizes[0])
        return FAIL_AT(error, place, "it has %d labels, but %s has %d samples", labels->sizes[0],
                       samples->path, samples->sizes[0]);
    if (labels->rank > 2 || npy_sample_count(labels) > MAX_CLASSES)
        return FAIL_AT(error, place, "labels must be class numbers or one-hot rows, but the shape is %s",
                       npy_shape_text(labels).text);
    int columns = (int)npy_sample_count(labels);
    dataset->least_classes = MAX(dataset->least_classes, columns);
    float *row = allocate((size_t)columns, sizeof *row);
    bool ok = true;
    for (int sample = 0, label = 0; ok && sample < labels->sizes[0]; sample++) {
        ok = read_label(labels, sample, row, &label, error);
        dataset_add_sample(dataset, split, label);
    }
    free(row);
    return ok;
}

static Names sorted_copy(char *const *names, int count) {
    Names sorted = {};
    for (int i = 0; i < count; i++)
        names_add(&sorted, names[i]);
    names_sort(&sorted);
    return sorted;
}

static bool check_distinct(const Names *classes, const char *path, Error *error) {
    Names sorted = sorted_copy(classes->items, classes->count);
    bool ok = true;
    for (int i = 1; ok && i < sorted.count; i++)
        if (strcmp(sorted.items[i - 1], sorted.items[i]) == 0)
            ok = FAIL_AT(error, ((Place){path, 0}), "two classes are both named '%s'", sorted.items[i]);
    names_free(&sorted);
    return ok;
}

static bool read_names_file(Names *classes, const char *path, Error *error) {
    enum { MAX_BYTES = 64 << 20 };
    Text text;
    if (!text_load(&text, path, MAX_BYTES, error))
        return false;
    for (char *line = nullptr; (line = text_next_line(&text));)
        if (*line)
            names_add(classes, text_trim(line));
    text_close(&text);
    if (classes->count == 0)
        return FAIL_AT(error, ((Place){path, 0}), "it has no names; write one a line, or remove the file");
    return check_distinct(classes, path, error);
}

bool dataset_read_names(Dataset *dataset, const Folder *folder, Error *error) {
    static const char *const patterns[] = {"classes.txt", "*.names", "batches.meta.txt",
                                           "fine_label_names.txt"};
    for (int i = 0; i < COUNT_OF(patterns) && dataset->classes.count == 0; i++) {
        const char *name = folder_match(folder, patterns[i]);
        if (!name)
            continue;
        char *path = path_join(folder->path, name);
        bool ok = read_names_file(&dataset->classes, path, error);
        free(path);
        return ok;
    }
    return true;
}

static int highest_label(const Dataset *dataset) {
    int highest = 0;
    for (const Split *split = dataset->splits; split < dataset->splits + SPLIT_COUNT; split++)
        for (int i = 0; i < split->count; i++)
            highest = MAX(highest, split->samples[i].label);
    return highest;
}

bool dataset_settle_classes(Dataset *dataset, Error *error) {
    Names *classes = &dataset->classes;
    int needed = MAX(highest_label(dataset) + 1, dataset->least_classes);
    dataset->numbered = classes->count == 0;
    for (int number = 0; dataset->numbered && number < needed; number++)
        APPEND(classes->items, classes->count, format_text("%d", number));
    if (classes->count > needed)
        notice("%s: no label goes beyond %d, so '%s' has no samples; the names file's first line, '%s', is "
               "class 0",
               dataset->path, needed - 1, classes->items[needed], classes->items[0]);
    return classes->count >= needed || FAIL_AT(error, ((Place){dataset->path, 0}),
                                               "the labels go up to %d, but the names file has only %d "
                                               "names; it needs one a line, from class 0",
                                               needed - 1, classes->count);
}

/* For each of the data's classes, the index of the same name, or -1. Returns how many were found. */
static int match_by_name(const Names *classes, char *const *names, int count, int *matches) {
    Names sorted = sorted_copy(names, count);
    int *indices = allocate((size_t)count, sizeof *indices), found = 0;
    for (int i = 0; i < count; i++)
        indices[names_find(&sorted, names[i])] = i;
    for (int i = 0; i < classes->count; i++) {
        int position = names_find(&sorted, classes->items[i]);
        matches[i] = position < 0 ? -1 : indices[position];
        found += position >= 0;
    }
    free(indices);
    names_free(&sorted);
    return found;
}

static bool are_numbers(char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        double number = 0;
        if (!text_to_number(names[i], &number) || number != i)
            return false;
    }
    return true;
}

static bool fail_unknown_class(const Dataset *dataset, int label, char *const *names, int count,
                               Error *error) {
    Suggestion suggestion = {.typed = dataset->classes.items[label]};
    for (int i = 0; i < count && !dataset->numbered; i++)
        suggestion_offer(&suggestion, names[i]);
    return FAIL_AT(error, ((Place){dataset->path, 0}), "the class '%s' is not among the model's %d classes%s",
                   suggestion.typed, count, suggestion_text(&suggestion));
}

static bool relabel(Dataset *dataset, const int *matches, char *const *names, int count, Error *error) {
    for (const Split *split = dataset->splits; split < dataset->splits + SPLIT_COUNT; split++)
        for (int i = 0; i < split->count; i++)
            if (matches[split->samples[i].label] < 0)
                return fail_unknown_class(dataset, split->samples[i].label, names, count, error);
    for (const Split *split = dataset->splits; split < dataset->splits + SPLIT_COUNT; split++)
        for (int i = 0; i < split->count; i++)
            split->samples[i].label = matches[split->samples[i].label];
    Names adopted = {};
    for (int i = 0; i < count; i++)
        names_add(&adopted, names[i]);
    names_free(&dataset->classes);
    dataset->classes = adopted;
    return true;
}

bool dataset_adopt_classes(Dataset *dataset, char *const *names, int count, Error *error) {
    const Names *classes = &dataset->classes;
    int *matches = allocate((size_t)classes->count, sizeof *matches);
    bool no_name_in_common = match_by_name(classes, names, count, matches) == 0;
    /* A folder's place in the alphabet is a class number only if no class is missing. */
    bool has_numbers = dataset->layout != class_folders_layout.name || classes->count == count;
    if (no_name_in_common && (dataset->numbered || (has_numbers && are_numbers(names, count)))) {
        for (int i = 0; i < MIN(classes->count, count); i++)
            matches[i] = i;
        if (count > 0)
            notice("%s: classes are matched by their order, so its '%s' is taken for the model's '%s', and "
                   "so on; "
                   "a classes.txt beside numbered data names them",
                   dataset->path, classes->items[0], names[0]);
    }
    bool ok = relabel(dataset, matches, names, count, error);
    free(matches);
    return ok;
}
