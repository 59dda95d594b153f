/* A folder of images for each class, directly or under train, val and test; or files named like cat.12.jpg.
 */
#include "data/layout.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/suggest.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool matches(const char *name, const char *pattern) {
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static const char *const split_words[SPLIT_COUNT] = {"train?(ing)", "@(val|valid|validation|dev)",
                                                     "test?(ing)"};

/* The split that a name such as "Valid" or "seg_train" stands for, or SPLIT_COUNT. */
static SplitKind split_of_folder(const char *name) {
    int split = 0;
    for (char pattern[96]; split < SPLIT_COUNT; split++) {
        snprintf(pattern, sizeof pattern, "?(*[-_. ])%s?([-_. 0-9]*)", split_words[split]);
        if (matches(name, pattern))
            break;
    }
    return split;
}

/* The length of the class in a name such as cat.12.jpg, or 0. */
static int class_prefix(const char *name) {
    return matches(name, "[[:alpha:]]*([!.]).+([0-9]).+([!.])") ? (int)strcspn(name, ".") : 0;
}

static int count_images(const Folder *folder) {
    int count = 0;
    for (int i = 0; i < folder->files.count; i++)
        count += has_image_extension(folder->files.items[i]);
    return count;
}

/* Whether every image is named like that, and not all for the same class. */
static bool names_give_classes(const Folder *folder) {
    const char *first = nullptr;
    bool several = false;
    for (int i = 0; i < folder->files.count && folder->folders.count == 0; i++) {
        const char *name = folder->files.items[i];
        if (!has_image_extension(name))
            continue;
        if (!class_prefix(name))
            return false;
        first = first ? first : name;
        several |= strncmp(name, first, strcspn(first, ".") + 1) != 0;
    }
    return several;
}

static bool recognises(const Folder *folder) {
    return folder->folders.count > 0 || names_give_classes(folder);
}

/* The first split to be read decides the classes, and the others must keep to them. */
typedef struct {
    Dataset *dataset;
    SplitKind split;
    bool defines_classes;
} Reading;

/* Labels the files that were added to the split's source since the last call. */
static bool label_new_files(const Reading *reading, const Folder *folder, const char *name, Error *error) {
    Dataset *dataset = reading->dataset;
    Names *classes = &dataset->classes;
    if (reading->defines_classes && names_find(classes, name) < 0)
        names_add(classes, name);
    int label = names_find(classes, name);
    if (label < 0) {
        Suggestion suggestion = {.typed = name};
        for (int i = 0; i < classes->count; i++)
            suggestion_offer(&suggestion, classes->items[i]);
        return FAIL_AT(error, ((Place){folder->path, 0}), "the class '%s' has no training images%s", name,
                       suggestion_text(&suggestion));
    }
    while (dataset->splits[reading->split].count < dataset->sources[reading->split]->files.count)
        dataset_add_sample(dataset, reading->split, label);
    return true;
}

static bool read_named_files(const Reading *reading, const Folder *folder, Error *error) {
    Names *files = &dataset_source(reading->dataset, reading->split)->files, images = {}, prefixes = {};
    for (int i = 0; i < folder->files.count; i++) {
        const char *name = folder->files.items[i];
        if (!has_image_extension(name))
            continue;
        names_add(&images, name);
        APPEND(prefixes.items, prefixes.count, format_text("%.*s", class_prefix(name), name));
    }
    Names *classes = &reading->dataset->classes;
    for (int i = 0; reading->defines_classes && i < prefixes.count; i++)
        if (i == 0 || strcmp(prefixes.items[i], prefixes.items[i - 1]) != 0)
            names_add(classes, prefixes.items[i]);
    names_sort(classes); /* "a-b.1.jpg" comes before "a.1.jpg", but "a" before "a-b" */
    bool ok = true;
    for (int i = 0; ok && i < images.count; i++) {
        APPEND(files->items, files->count, path_join(folder->path, images.items[i]));
        ok = label_new_files(reading, folder, prefixes.items[i], error);
    }
    names_free(&images);
    names_free(&prefixes);
    return ok;
}

static bool read_class_folders(const Reading *reading, const Folder *folder, Error *error) {
    Names *files = &dataset_source(reading->dataset, reading->split)->files;
    int others = 0;
    bool ok = true;
    for (int i = 0; ok && i < folder->folders.count; i++) {
        const char *name = folder->folders.items[i];
        char *path = path_join(folder->path, name);
        int before = files->count;
        ok = folder_scan(path, files, &others, error);
        if (ok && files->count > before)
            ok = label_new_files(reading, folder, name, error);
        else if (ok && reading->defines_classes)
            notice("%s: it has no images, so it is not a class", path);
        free(path);
    }
    if (ok && others > 0)
        notice("%s: files left out for not being named as images: %d", folder->path, others);
    if (ok && count_images(folder) > 0)
        notice("%s: images left out for being in no class's folder: %d", folder->path, count_images(folder));
    return ok;
}

/* Folders of images whose labels are elsewhere, or nowhere. */
static const char *find_unlabelled(const Folder *folder) {
    for (int i = 0; i < folder->folders.count; i++) {
        const char *name = folder->folders.items[i];
        if (matches(name, "?(JPEG)images") ||
            (folder->folders.count == 1 && matches(name, "@(unknown|unlabel*)")))
            return name;
    }
    return nullptr;
}

static bool read_split(Dataset *dataset, SplitKind split, const Folder *folder, Error *error) {
    Reading reading = {dataset, split, dataset->classes.count == 0};
    bool ok = true;
    if (names_give_classes(folder))
        ok = read_named_files(&reading, folder, error);
    else if (folder->folders.count > 0 && !find_unlabelled(folder))
        ok = read_class_folders(&reading, folder, error);
    if (!ok || dataset->splits[split].count > 0)
        return ok;
    if (reading.defines_classes)
        return FAIL_AT(error, ((Place){folder->path, 0}),
                       "no labelled images here; put each class's images in a folder with the class's name");
    notice("%s: left out, since it has no class folders with images", folder->path);
    return true;
}

/* An archive for each split unpacks to train/train. */
static bool read_split_folder(Dataset *dataset, SplitKind split, const Folder *root, const char *name,
                              Error *error) {
    Folder outer, inner = {};
    bool ok = folder_list_child(&outer, root, name, error);
    if (ok && outer.folders.count == 1 && split_of_folder(outer.folders.items[0]) == split &&
        names_find(&dataset->classes, outer.folders.items[0]) < 0)
        ok = folder_list_child(&inner, &outer, outer.folders.items[0], error);
    ok = ok && read_split(dataset, split, inner.path ? &inner : &outer, error);
    folder_free(&outer);
    folder_free(&inner);
    return ok;
}

/* A class can be called "train" or "test tube" too. It then has no classes inside it, and others beside it.
 */
static bool has_splits(const Folder *root) {
    int named_as_splits = 0;
    bool holds_classes = false;
    for (int i = 0; i < root->folders.count && !holds_classes; i++) {
        if (split_of_folder(root->folders.items[i]) == SPLIT_COUNT)
            continue;
        named_as_splits++;
        Folder folder;
        Error ignored; /* reading the folder reports it */
        holds_classes =
            folder_list_child(&folder, root, root->folders.items[i], &ignored) && recognises(&folder);
        folder_free(&folder);
    }
    return holds_classes || (named_as_splits > 0 && named_as_splits == root->folders.count);
}

bool is_class_or_split(const Folder *folder, const char *name) {
    return split_of_folder(name) == SPLIT_COUNT ? !recognises(folder) : !has_splits(folder);
}

/* A bare name, such as "train", wins over a longer one, such as "train_old". */
static bool choose_split_folders(const Folder *root, const char *chosen[SPLIT_COUNT], Error *error) {
    for (int wanted_bare = 1; wanted_bare >= 0; wanted_bare--)
        for (int i = 0; i < root->folders.count; i++) {
            const char *name = root->folders.items[i];
            SplitKind split = split_of_folder(name);
            bool bare = split != SPLIT_COUNT && matches(name, split_words[split]);
            if (bare != wanted_bare)
                continue;
            if (split != SPLIT_COUNT && !chosen[split])
                chosen[split] = name;
            else if (split == SPLIT_COUNT || bare != matches(chosen[split], split_words[split]))
                notice("%s: the folder '%s' is left out, since it is not one of the splits", root->path,
                       name);
            else
                return FAIL_AT(error, ((Place){root->path, 0}),
                               "both '%s' and '%s' could be the %s split; rename one", chosen[split], name,
                               split_names[split]);
        }
    return true;
}

static bool read_folders(Dataset *dataset, const Folder *root, Error *error) {
    dataset->unsplit = !has_splits(root);
    if (dataset->unsplit)
        return read_split(dataset, SPLIT_TRAIN, root, error);
    const char *chosen[SPLIT_COUNT] = {};
    bool ok = choose_split_folders(root, chosen, error);
    for (int split = 0; ok && split < SPLIT_COUNT; split++)
        ok = !chosen[split] || read_split_folder(dataset, split, root, chosen[split], error);
    return ok;
}

const Layout class_folders_layout = {"class folders", recognises, read_folders};
