/* x_train.npy and y_train.npy, and likewise for val and test; or just x.npy and y.npy. Further arrays are
 * named in the same way. */
#include "data/layout.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/array.h"

#include <stdlib.h>

static const struct {
    const char *suffix;
    SplitKind split;
} spellings[] = {
    {"_train", SPLIT_TRAIN},           {"", SPLIT_TRAIN},
    {"_val", SPLIT_VALIDATION},        {"_valid", SPLIT_VALIDATION},
    {"_validation", SPLIT_VALIDATION}, {"_test", SPLIT_TEST},
};

static const char *find_array(const Folder *folder, const char *name, const char *suffix) {
    char *pattern = format_text("%s%s.npy", name, suffix);
    const char *found = folder_match(folder, pattern);
    free(pattern);
    return found;
}

static bool recognises(const Folder *folder) {
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (find_array(folder, "x", spellings[i].suffix))
            return true;
    return false;
}

static bool open_array(Npy *array, const Folder *folder, const char *name, Error *error) {
    char *path = path_join(folder->path, name);
    bool ok = npy_open(array, path, error);
    free(path);
    return ok;
}

/* Bytes are divided by 255 and floats are not, so a mixture would score nonsense. */
static bool check_alike(const Dataset *dataset, const Npy *array, Error *error) {
    for (int split = 0; split < SPLIT_COUNT; split++) {
        const Npy *other = dataset->sources[split] ? &dataset->sources[split]->array : array;
        if (array_holds_pictures(other) != array_holds_pictures(array))
            return FAIL(error, "only one of %s and %s holds uint8 pictures; save both in the same form",
                        other->path, array->path);
    }
    return true;
}

static bool open_named_arrays(Dataset *dataset, SplitKind split, const Folder *folder, const char *suffix,
                              Error *error) {
    const Npy *samples = &dataset->sources[split]->array;
    for (NamedArray *named = dataset->arrays; named < dataset->arrays + dataset->array_count; named++) {
        const char *file = find_array(folder, named->name, suffix);
        Npy *array = &named->of_source[split];
        if (file && !open_array(array, folder, file, error))
            return false;
        if (file && array->sizes[0] != samples->sizes[0])
            return FAIL_AT(error, ((Place){array->path, 0}), "it has %d rows, but %s has %d samples",
                           array->sizes[0], samples->path, samples->sizes[0]);
    }
    return true;
}

static bool read_split(Dataset *dataset, SplitKind split, const Folder *folder, const char *suffix,
                       Error *error) {
    Npy *samples = &dataset_source(dataset, split)->array, labels = {};
    if (!open_array(samples, folder, find_array(folder, "x", suffix), error) ||
        !check_alike(dataset, samples, error) || !open_named_arrays(dataset, split, folder, suffix, error))
        return false;
    for (int sample = 0; dataset->unlabelled && sample < samples->sizes[0]; sample++)
        dataset_add_sample(dataset, split, 0);
    bool ok = dataset->unlabelled || (open_array(&labels, folder, find_array(folder, "y", suffix), error) &&
                                      dataset_label_array(dataset, split, &labels, error));
    npy_close(&labels);
    return ok;
}

static bool read_arrays(Dataset *dataset, const Folder *folder, Error *error) {
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        const char *suffix = spellings[i].suffix, *x = find_array(folder, "x", suffix);
        const char *y = find_array(folder, "y", suffix);
        SplitKind split = spellings[i].split;
        if (!x)
            continue;
        if (dataset->sources[split]) {
            notice("%s: %s is left out, in favour of %s", folder->path, x,
                   dataset->sources[split]->array.path);
        } else if (y || (dataset->unlabelled && !dataset_find_array(dataset, "y"))) {
            if (!read_split(dataset, split, folder, suffix, error))
                return false;
            dataset->unsplit = *suffix == '\0';
        } else if (split == SPLIT_TEST && dataset->sources[SPLIT_TRAIN]) {
            notice("%s: %s is left out, since it has no labels", folder->path, x);
        } else {
            return FAIL_AT(error, ((Place){folder->path, 0}), "%s needs its labels in y%s.npy", x, suffix);
        }
    }
    return true;
}

const Layout arrays_layout = {".npy arrays", recognises, read_arrays};
