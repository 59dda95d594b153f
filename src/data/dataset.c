#include "data/dataset.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "data/layout.h"

#include <stdlib.h>

/* The first that recognises a folder reads it. */
static const Layout *const layouts[] = {&arrays_layout, &idx_layout, &cifar_layout, &class_folders_layout};

const char *const split_names[SPLIT_COUNT + 1] = {"train", "val", "test", NULL};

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

Source *dataset_source(Dataset *dataset, SplitKind split) {
    if (!dataset->sources[split])
        dataset->sources[split] = allocate(1, sizeof(Source));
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
    return NULL;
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

static bool read_folder(Dataset *dataset, const Folder *folder, Error *error) {
    const Layout *layout = recognise(folder);
    if (!layout)
        return FAIL_AT(
            error, ((Place){folder->path, 0}),
            "no data set here; nnc reads a folder of images for each class, MNIST's IDX files, CIFAR's "
            ".bin files, or x_train.npy with y_train.npy%s",
            folder_match(folder, "*.npz") ? " (unzip an .npz file to get those)" : "");
    dataset->layout = layout->name;
    if (!layout->read(dataset, folder, error) || !dataset_read_names(dataset, folder, error) ||
        !dataset_settle_classes(dataset, error))
        return false;
    dataset->fingerprint = dataset_fingerprint(dataset, folder->path);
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
    Dataset *dataset = allocate(1, sizeof *dataset);
    dataset->path = format_text("%s", path);
    if (read_dataset(dataset, error))
        return dataset;
    dataset_close(dataset);
    return NULL;
}

void dataset_close(Dataset *dataset) {
    if (!dataset)
        return;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        free(dataset->splits[split].samples);
        source_destroy(dataset->sources[split]);
    }
    names_free(&dataset->classes);
    free(dataset->path);
    free(dataset);
}

/* Walks the samples in a random order, and takes each while its class's quota lasts. */
static bool *choose_held_out(const Split *train, int class_count, const DataSettings *settings) {
    int *quotas = allocate((size_t)class_count, sizeof *quotas);
    for (int i = 0; i < train->count; i++)
        quotas[train->samples[i].label]++;
    for (int label = 0; label < class_count; label++)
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
    bool *chosen = choose_held_out(train, dataset->classes.count, settings);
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
    char *text = format_text("%s, %d classes:", dataset->layout, dataset->classes.count);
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
