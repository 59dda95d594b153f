#include "data/dataset.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "data/layout.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* The first that recognises a folder reads it. */
static const Layout *const layouts[] = {&arrays_layout, &idx_layout, &cifar_layout, &class_folders_layout};

const char *const split_names[SPLIT_COUNT + 1] = {"train", "val", "test", nullptr};

const Option data_options[] = {
    INT_OPTION(DataSettings, seed, .help = "decides the first weights, the held-out samples and every draw"),
    FLOAT_OPTION(DataSettings, validation, .fallback = 0.1, .max = 0.9,
                 .help = "share of each class to hold out, if the data has no validation split"),
    FLAG_OPTION(DataSettings, shuffle, .fallback = 1, .help = "take the samples in a new order every epoch"),
    INT_OPTION(DataSettings, cache_mib, .fallback = -1,
               .fallback_help = "a quarter of the memory, at most 4096",
               .help = "memory for each split's decoded pictures; a split that needs more streams"),
    END_OPTIONS,
};

SampleSource *dataset_source(Dataset *dataset, SplitKind split) {
    if (!dataset->sources[split])
        dataset->sources[split] = allocate(1, sizeof(SampleSource));
    return dataset->sources[split];
}

void dataset_add_sample(Dataset *dataset, SplitKind split, int label) {
    Split *list = &dataset->splits[split];
    Sample sample = {dataset_source(dataset, split), list->count, label};
    APPEND(list->samples, list->count, sample);
}

static const Layout *recognise(const Folder *folder) {
    for (int i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i]->recognises(folder))
            return layouts[i];
    return nullptr;
}

static bool has_data_files(const Folder *folder) {
    const Layout *layout = recognise(folder);
    return layout && layout != &class_folders_layout;
}

/* Steps into folders that only wrap the data, such as an archive's own, or MNIST/raw. */
static bool unwrap(Folder *folder, Error *error) {
    enum { MAX_WRAPPERS = 8 };
    for (int depth = 0; depth < MAX_WRAPPERS && folder->folders.count == 1 && !has_data_files(folder);
         depth++) {
        Folder inner;
        if (!folder_list_child(&inner, folder, folder->folders.items[0], error))
            return false;
        if (!has_data_files(&inner) && is_class_or_split(&inner, folder->folders.items[0])) {
            folder_free(&inner);
            break;
        }
        folder_free(folder);
        *folder = inner;
    }
    return true;
}

/* Of some rows of the named arrays. As in the fingerprint, the test split is left out. */
static uint64_t arrays_checksum(const Dataset *dataset) {
    enum { ROWS = 64 };
    uLong checksum = 0;
    for (const NamedArray *named = dataset->arrays; named < dataset->arrays + dataset->array_count; named++)
        for (const Npy *array = named->of_source; array < named->of_source + SPLIT_TEST; array++) {
            if (!array->items)
                continue;
            size_t count = (size_t)npy_sample_count(array);
            float *values = allocate(count, sizeof *values);
            for (int64_t row = 0; row < array->sizes[0]; row += divide_up(array->sizes[0], ROWS)) {
                npy_read_floats(array, (int)row, values);
                checksum = crc32_z(checksum, (const Bytef *)values, count * sizeof *values);
            }
            free(values);
        }
    return checksum;
}

static bool read_folder(Dataset *dataset, const Folder *folder, Error *error) {
    const Layout *layout = recognise(folder);
    if (!layout)
        return FAIL_AT(
            error, ((Place){folder->path, 0}),
            "no data set here; nnc reads a folder of images for each class, MNIST's IDX files, CIFAR's "
            ".bin files, or x_train.npy with y_train.npy%s",
            folder_match(folder, "*.npz") ? " (unzip an .npz file to get those)" : "");
    dataset->layout = layout->name;
    dataset->unlabelled &= layout == &arrays_layout;
    if (!layout->read(dataset, folder, error))
        return false;
    if (!dataset->unlabelled &&
        (!dataset_read_names(dataset, folder, error) || !dataset_settle_classes(dataset, error)))
        return false;
    dataset->fingerprint = dataset_fingerprint(dataset, folder->path) ^ arrays_checksum(dataset);
    return true;
}

static bool fail_not_a_folder(const char *path, Error *error) {
    static const char *const archives[] = {".zip", ".npz", ".tar", ".tar.gz", ".tgz"};
    for (int i = 0; i < COUNT_OF(archives); i++)
        if (path_has_extension(path, archives[i]))
            return FAIL_AT(error, ((Place){path, 0}),
                           "this is an archive; unpack it with %s and give the folder",
                           i < 2 ? "unzip" : "tar");
    return FAIL_AT(error, ((Place){path, 0}), "this is a file; give the folder that holds the data set");
}

static bool read_dataset(Dataset *dataset, Error *error) {
    if (path_exists(dataset->path) && !path_is_folder(dataset->path))
        return fail_not_a_folder(dataset->path, error);
    Folder folder;
    if (!folder_list(&folder, dataset->path, error))
        return false;
    bool ok = unwrap(&folder, error) && read_folder(dataset, &folder, error);
    folder_free(&folder);
    return ok;
}

Dataset *dataset_open(const char *path, Error *error) {
    return dataset_open_for(path, &(ArrayRequest){}, error);
}

Dataset *dataset_open_for(const char *path, const ArrayRequest *request, Error *error) {
    Dataset *dataset = allocate(1, sizeof *dataset);
    dataset->path = format_text("%s", path);
    dataset->unlabelled = request->unlabelled;
    for (int i = 0; i < request->names.count; i++)
        APPEND(dataset->arrays, dataset->array_count,
               (NamedArray){format_text("%s", request->names.items[i])});
    if (read_dataset(dataset, error))
        return dataset;
    dataset_close(dataset);
    return nullptr;
}

void dataset_close(Dataset *dataset) {
    if (!dataset)
        return;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        free(dataset->splits[split].samples);
        source_destroy(dataset->sources[split]);
        for (int i = 0; i < dataset->array_count; i++)
            npy_close(&dataset->arrays[i].of_source[split]);
    }
    for (int i = 0; i < dataset->array_count; i++)
        free(dataset->arrays[i].name);
    free(dataset->arrays);
    names_free(&dataset->classes);
    free(dataset->path);
    free(dataset);
}

const NamedArray *dataset_find_array(const Dataset *dataset, const char *name) {
    for (const NamedArray *array = dataset->arrays; array < dataset->arrays + dataset->array_count; array++)
        for (int split = 0; split < SPLIT_COUNT; split++)
            if (array->of_source[split].items && strcmp(array->name, name) == 0)
                return array;
    return nullptr;
}

const Npy *dataset_array_of(const Dataset *dataset, const NamedArray *array, const Sample *sample) {
    for (int split = 0; array && split < SPLIT_COUNT; split++)
        if (dataset->sources[split] == sample->source && array->of_source[split].items)
            return &array->of_source[split];
    return nullptr;
}

int *dataset_class_sizes(const Dataset *dataset) {
    const Split *train = &dataset->splits[SPLIT_TRAIN];
    int *sizes = allocate((size_t)MAX(dataset->classes.count, 1), sizeof *sizes);
    for (int i = 0; i < train->count; i++)
        sizes[train->samples[i].label]++;
    return sizes;
}

/* Walks the samples in a random order, and takes each while its class's quota lasts. */
static bool *choose_held_out(const Dataset *dataset, const DataSettings *settings) {
    const Split *train = &dataset->splits[SPLIT_TRAIN];
    int *quotas = dataset_class_sizes(dataset);
    for (int label = 0; label < MAX(dataset->classes.count, 1); label++)
        quotas[label] = MIN((int)lround(quotas[label] * (double)settings->validation), quotas[label] - 1);
    int *order = allocate((size_t)train->count, sizeof *order);
    random_order(random_stream((uint64_t)settings->seed, RANDOM_SPLIT, 0), order, train->count);
    bool *chosen = allocate((size_t)train->count, sizeof *chosen);
    for (int i = 0; i < train->count; i++)
        chosen[order[i]] = quotas[train->samples[order[i]].label]-- > 0;
    free(order);
    free(quotas);
    return chosen;
}

void dataset_hold_out(Dataset *dataset, const DataSettings *settings) {
    Split *train = &dataset->splits[SPLIT_TRAIN], *validation = &dataset->splits[SPLIT_VALIDATION];
    if (validation->count > 0)
        return;
    bool *chosen = choose_held_out(dataset, settings);
    int kept = 0;
    for (int i = 0; i < train->count; i++)
        if (chosen[i])
            APPEND(validation->samples, validation->count, train->samples[i]);
        else
            train->samples[kept++] = train->samples[i];
    train->count = kept;
    dataset->held_out = validation->count > 0;
    free(chosen);
}

char *dataset_text(const Dataset *dataset) {
    char *text = dataset->unlabelled
                     ? format_text("%s:", dataset->layout)
                     : format_text("%s, %d classes:", dataset->layout, dataset->classes.count);
    const char *separator = "";
    for (int split = 0; split < SPLIT_COUNT; split++) {
        if (dataset->splits[split].count == 0)
            continue;
        append_text(&text, "%s %d %s%s", separator, dataset->splits[split].count, split_names[split],
                    split == SPLIT_VALIDATION && dataset->held_out ? " (held out)" : "");
        separator = ",";
    }
    return text;
}
