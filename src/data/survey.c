/* What a few samples, spread evenly over a split, tell about a data set. */
#include "data/layout.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SURVEYED = 64 };

static const Sample *surveyed_sample(const Split *split, int index) {
    return &split->samples[(int64_t)index * split->count / MIN(split->count, SURVEYED)];
}

static const Split *first_split(const Dataset *dataset) {
    const Split *split = dataset->splits;
    while (split->count == 0)
        split++;
    return split;
}

bool dataset_resizable(const Dataset *dataset) {
    const Npy *array = &first_split(dataset)->samples->source->array;
    return !array->items || array_holds_pictures(array);
}

bool dataset_matches_pictures(const Dataset *dataset, const Preprocessing *preprocessing) {
    if (dataset_resizable(dataset))
        return true;
    const Split *split = first_split(dataset);
    float *values = allocate((size_t)shape_count(preprocessing->input), sizeof *values);
    bool matches = true;
    for (int i = 0; matches && i < MIN(split->count, SURVEYED); i++) {
        const Sample *sample = surveyed_sample(split, i);
        Error ignored; /* the loader reports it */
        matches = !preprocess_array(preprocessing, &sample->source->array, sample->index, values, &ignored) ||
                  preprocess_could_give(preprocessing, values);
    }
    free(values);
    return matches;
}

static int compare_ints(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

static int median(int *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_ints);
    return values[count / 2];
}

bool dataset_natural_shape(const Dataset *dataset, Shape *shape, Error *error) {
    const Split *split = first_split(dataset);
    const SampleSource *source = split->samples->source;
    if (source->array.items) {
        *shape = array_natural_shape(&source->array);
        return true;
    }
    int widths[SURVEYED], heights[SURVEYED], channels = 1, readable = 0;
    for (int i = 0; i < MIN(split->count, SURVEYED); i++) {
        Image header;
        if (!image_probe(&header, source->files.items[surveyed_sample(split, i)->index], error))
            continue; /* the loader reports it */
        widths[readable] = header.width;
        heights[readable++] = header.height;
        channels = MAX(channels, header.channels);
    }
    if (readable == 0)
        return FAIL(error, "%s: none of the images that were tried can be read; for example %s",
                    dataset->path, error->message);
    *shape = image_shape(1, channels, median(heights, readable), median(widths, readable));
    return true;
}

/* FNV-1a. */
static void hash_bytes(uint64_t *hash, const void *data, size_t bytes) {
    for (const uint8_t *byte = data; bytes > 0; bytes--)
        *hash = (*hash ^ *byte++) * 0x100000001b3U;
}

static void hash_text(uint64_t *hash, const char *text) {
    hash_bytes(hash, text, strlen(text) + 1);
}

static void hash_content(uint64_t *hash, const Sample *sample) {
    const Npy *array = &sample->source->array;
    struct stat status;
    if (array->items) {
        size_t count = (size_t)npy_sample_count(array);
        float *values = allocate(count, sizeof *values);
        npy_read_floats(array, sample->index, values);
        hash_bytes(hash, values, count * sizeof *values);
        free(values);
    } else if (stat(sample->source->files.items[sample->index], &status) == 0) {
        hash_bytes(hash, &status.st_size, sizeof status.st_size);
    }
}

/* The test split is left out, since no training run depends on it. */
uint64_t dataset_fingerprint(const Dataset *dataset, const char *root) {
    uint64_t hash = 0xcbf29ce484222325U;
    size_t root_length = strlen(root) + !path_has_extension(root, "/");
    for (int i = 0; i < dataset->classes.count; i++)
        hash_text(&hash, dataset->classes.items[i]);
    for (const Split *split = dataset->splits; split < dataset->splits + SPLIT_TEST; split++) {
        hash_bytes(&hash, &split->count, sizeof split->count);
        for (int i = 0; i < split->count; i++) {
            const Sample *sample = &split->samples[i];
            hash_bytes(&hash, &sample->label, sizeof sample->label);
            if (!sample->source->array.items)
                hash_text(&hash, sample->source->files.items[sample->index] + root_length);
        }
        for (int i = 0; i < MIN(split->count, SURVEYED); i++)
            hash_content(&hash, surveyed_sample(split, i));
    }
    return hash;
}
