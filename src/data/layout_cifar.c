/* The binary editions of CIFAR-10 and CIFAR-100. A record is its labels, then planes of red, green and blue.
 */
#include "data/layout.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/transform.h"

#include <stdlib.h>

enum { SIDE = 32, PICTURE_BYTES = 3 * SIDE * SIDE, MAX_FILES = 5 };

typedef struct {
    const char *name;
    const char *files[SPLIT_COUNT][MAX_FILES + 1];
    int label_bytes; /* the last is the fine class */
    int classes;
    const char *pickled_files[2], *archive;
} Edition;

static const Edition editions[] = {
    {"CIFAR-10",
     {[SPLIT_TRAIN] = {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
                       "data_batch_5.bin"},
      [SPLIT_TEST] = {"test_batch.bin"}},
     1,
     10,
     {"data_batch_1", "batches.meta"},
     "cifar-10-binary.tar.gz"},
    {"CIFAR-100",
     {[SPLIT_TRAIN] = {"train.bin"}, [SPLIT_TEST] = {"test.bin"}},
     2,
     100,
     {"train", "meta"},
     "cifar-100-binary.tar.gz"},
};

static bool has_file(const Folder *folder, const char *name) {
    return name && names_find(&folder->files, name) >= 0;
}

static bool is_binary(const Edition *edition, const Folder *folder) {
    return has_file(folder, edition->files[SPLIT_TRAIN][0]) ||
           has_file(folder, edition->files[SPLIT_TEST][0]);
}

static const Edition *find_edition(const Folder *folder) {
    for (const Edition *edition = editions; edition < editions + COUNT_OF(editions); edition++)
        if (is_binary(edition, folder) ||
            (has_file(folder, edition->pickled_files[0]) && has_file(folder, edition->pickled_files[1])))
            return edition;
    return nullptr;
}

static bool recognises(const Folder *folder) {
    return find_edition(folder) != nullptr;
}

static bool map_records(const Edition *edition, const Folder *folder, const char *name, Mapping *file,
                        Error *error) {
    size_t record = (size_t)edition->label_bytes + PICTURE_BYTES;
    char *path = path_join(folder->path, name);
    bool ok = file_map(path, file, error);
    if (ok && (file->bytes == 0 || file->bytes % record != 0))
        ok =
            FAIL_AT(error, ((Place){path, 0}), "truncated, or not %s: %zu bytes are not whole records of %zu",
                    edition->name, file->bytes, record);
    for (size_t start = 0; ok && start < file->bytes; start += record) {
        int label = ((const uint8_t *)file->data)[start + edition->label_bytes - 1];
        if (label >= edition->classes)
            ok = FAIL_AT(error, ((Place){path, 0}), "damaged, or not %s: record %zu has the label %d",
                         edition->name, start / record, label);
    }
    free(path);
    return ok;
}

static void copy_records(Dataset *dataset, SplitKind split, const Edition *edition, Mapping file) {
    uint8_t *pictures = dataset_source(dataset, split)->array.memory;
    for (size_t start = 0; start < file.bytes; start += (size_t)edition->label_bytes + PICTURE_BYTES) {
        const uint8_t *planes = (const uint8_t *)file.data + start + edition->label_bytes;
        uint8_t *pixels = pictures + (size_t)dataset->splits[split].count * PICTURE_BYTES;
        image_interleave(planes, &(Image){.pixels = pixels, .width = SIDE, .height = SIDE, .channels = 3});
        dataset_add_sample(dataset, split, planes[-1]);
    }
}

static bool read_split(Dataset *dataset, SplitKind split, const Edition *edition, const Folder *folder,
                       Error *error) {
    Npy *array = &dataset_source(dataset, split)->array;
    *array = (Npy){.path = path_join(folder->path, split_names[split]),
                   .rank = 4,
                   .sizes = {0, SIDE, SIDE, 3},
                   .kind = 'u',
                   .item_bytes = 1};
    Mapping files[MAX_FILES] = {};
    bool ok = true;
    for (int i = 0; ok && edition->files[split][i]; i++) {
        ok = map_records(edition, folder, edition->files[split][i], &files[i], error);
        array->sizes[0] += (int)(files[i].bytes / ((size_t)edition->label_bytes + PICTURE_BYTES));
    }
    ok = ok && npy_allocate(array, error);
    for (int i = 0; i < MAX_FILES; i++) {
        if (ok)
            copy_records(dataset, split, edition, files[i]);
        file_unmap(&files[i]);
    }
    return ok;
}

static bool read_splits(Dataset *dataset, const Folder *folder, Error *error) {
    const Edition *edition = find_edition(folder);
    if (!is_binary(edition, folder))
        return FAIL_AT(error, ((Place){folder->path, 0}),
                       "this is the Python (pickle) edition of %s; download the binary one, %s",
                       edition->name, edition->archive);
    dataset->least_classes = edition->classes;
    for (int split = 0; split < SPLIT_COUNT; split++)
        if (has_file(folder, edition->files[split][0]) && !read_split(dataset, split, edition, folder, error))
            return false;
    return true;
}

const Layout cifar_layout = {"CIFAR binary", recognises, read_splits};
