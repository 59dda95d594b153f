/* MNIST's IDX files, gzipped or not, and those of Fashion-MNIST, KMNIST, EMNIST and QMNIST. */
#include "data/layout.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <endian.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { IDX_UINT8 = 0x08, IDX_INT32 = 0x0c };

static const char *const split_patterns[SPLIT_COUNT] = {"train", "@(val|valid|validation)", "@(t10k|test)"};

static bool is_part(const char *name, SplitKind split, const char *part) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "*%s-%s[-.]idx[1-4]-@(ubyte|int)?(.gz)", split_patterns[split], part);
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* The first such name, or null. */
static const char *find_among(const Names *names, SplitKind split, const char *part) {
    for (int i = 0; i < names->count; i++)
        if (is_part(names->items[i], split, part))
            return names->items[i];
    return nullptr;
}

/* Kaggle puts each file in a folder of the same name. The caller frees the path. */
static char *find_part(const Folder *folder, SplitKind split, const char *part) {
    const char *file = find_among(&folder->files, split, part),
               *nest = find_among(&folder->folders, split, part);
    if (file || !nest)
        return file ? path_join(folder->path, file) : nullptr;
    Folder inner;
    Error ignored;
    file =
        folder_list_child(&inner, folder, nest, &ignored) ? find_among(&inner.files, split, part) : nullptr;
    char *path = file ? path_join(inner.path, file) : nullptr;
    folder_free(&inner);
    return path;
}

static bool recognises(const Folder *folder) {
    for (int split = 0; split < SPLIT_COUNT; split++)
        if (find_among(&folder->files, split, "images") || find_among(&folder->folders, split, "images"))
            return true;
    return false;
}

/* EMNIST comes as six sets in one folder, told apart by what precedes the split's name. */
static bool check_one_set(const Folder *folder, Error *error) {
    const char *first = find_among(&folder->files, SPLIT_TRAIN, "images");
    for (int i = 0; i < folder->files.count; i++) {
        const char *name = folder->files.items[i];
        if (is_part(name, SPLIT_TRAIN, "images") &&
            strncasecmp(name, first, (size_t)(strcasestr(first, "-images") - first) + 1) != 0)
            return FAIL_AT(error, ((Place){folder->path, 0}),
                           "%s and %s are of different sets; put one set in a folder of its own", first,
                           name);
    }
    return true;
}

static bool read_header(gzFile file, Npy *array, Error *error) {
    uint8_t magic[4];
    uint32_t sizes[4];
    bool ok = gzfread(magic, sizeof magic, 1, file) == 1 && magic[0] == 0 && magic[1] == 0 &&
              (magic[2] == IDX_UINT8 || magic[2] == IDX_INT32) && magic[3] >= 1 &&
              magic[3] <= COUNT_OF(sizes) && gzfread(sizes, sizeof *sizes * magic[3], 1, file) == 1;
    for (; ok && array->rank < magic[3]; array->rank++) {
        ok = be32toh(sizes[array->rank]) <= INT_MAX;
        array->sizes[array->rank] = (int)be32toh(sizes[array->rank]);
    }
    if (!ok)
        return FAIL_AT(error, ((Place){array->path, 0}),
                       "not an IDX file, or a damaged one; download it again");
    array->kind = magic[2] == IDX_UINT8 ? 'u' : 'i';
    array->item_bytes = magic[2] == IDX_UINT8 ? 1 : 4;
    array->big_endian = true;
    return true;
}

static bool read_items(gzFile file, const Npy *array, Error *error) {
    size_t bytes = (size_t)(npy_sample_count(array) * array->sizes[0] * array->item_bytes);
    /* Reading on to the end makes zlib verify its checksum. */
    bool complete = gzfread(array->memory, 1, bytes, file) == bytes && gzfread(&(char){}, 1, 1, file) == 0;
    int status = Z_OK;
    gzerror(file, &status);
    return (complete && status == Z_OK) ||
           FAIL_AT(error, ((Place){array->path, 0}),
                   "the file is truncated or damaged: it does not hold the %s values that it claims",
                   npy_shape_text(array).text);
}

/* The array takes over `path`. zlib passes a file that is not gzipped through as it is. */
static bool read_idx(Npy *array, char *path, Error *error) {
    *array = (Npy){.path = path};
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return FAIL_AT(error, ((Place){path, 0}), "cannot open: %s", strerror(errno));
    gzbuffer(file, 1 << 17);
    bool ok = read_header(file, array, error) && npy_allocate(array, error) && read_items(file, array, error);
    gzclose(file);
    return ok;
}

/* EMNIST's square pictures are stored column by column. */
static void turn_emnist_upright(const Npy *images) {
    ptrdiff_t side = images->sizes[1];
    if (strncasecmp(strrchr(images->path, '/'), "/emnist", 7) != 0 || images->sizes[2] != side)
        return;
    for (int sample = 0; sample < images->sizes[0]; sample++) {
        uint8_t *pixels = images->memory + sample * side * side;
        for (ptrdiff_t y = 0; y < side; y++)
            for (ptrdiff_t x = 0; x < y; x++) {
                uint8_t below = pixels[y * side + x];
                pixels[y * side + x] = pixels[x * side + y];
                pixels[x * side + y] = below;
            }
    }
}

/* QMNIST follows each class number with facts about the writer. */
static void keep_first_column(Npy *labels) {
    size_t item = (size_t)labels->item_bytes, row = item * (size_t)npy_sample_count(labels);
    for (size_t sample = 0; sample < (size_t)labels->sizes[0]; sample++)
        memmove(labels->memory + sample * item, labels->memory + sample * row, item);
    labels->rank = 1;
}

static bool read_images(Npy *images, char *path, Error *error) {
    if (!read_idx(images, path, error))
        return false;
    if (images->rank < 3 || images->item_bytes != 1)
        return FAIL_AT(error, ((Place){path, 0}), "it holds %s numbers, not pictures",
                       npy_shape_text(images).text);
    turn_emnist_upright(images);
    return true;
}

static bool read_labels(Dataset *dataset, SplitKind split, const Folder *folder, Error *error) {
    char *path = find_part(folder, split, "labels");
    if (!path)
        return FAIL_AT(error, ((Place){dataset->sources[split]->array.path, 0}),
                       "its labels file is missing");
    Npy labels;
    bool ok = read_idx(&labels, path, error);
    if (ok && labels.rank == 2)
        keep_first_column(&labels);
    ok = ok && dataset_label_array(dataset, split, &labels, error);
    npy_close(&labels);
    return ok;
}

static bool read_splits(Dataset *dataset, const Folder *folder, Error *error) {
    if (!check_one_set(folder, error))
        return false;
    bool found = false;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        char *path = find_part(folder, split, "images");
        found |= path != nullptr;
        if (path && !(read_images(&dataset_source(dataset, split)->array, path, error) &&
                      read_labels(dataset, split, folder, error)))
            return false;
    }
    return found || FAIL_AT(error, ((Place){folder->path, 0}), "the folders named like IDX files are empty");
}

const Layout idx_layout = {"IDX files", recognises, read_splits};
