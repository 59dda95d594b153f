#include "formats/model_file.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static const char VERSION_KEY[] = "nnc_version", CHECKSUM_KEY[] = "checksum";

typedef struct {
    char text[9];
} Checksum;

static uLong add_text(uLong crc, const char *text) {
    return crc32_z(crc, (const Bytef *)text, strlen(text) + 1);
}

/* The sum of each item's CRC-32, so that a program may store the same items in another order. */
static Checksum checksum(TensorSet set) {
    uint32_t sum = 0;
    for (const Metadata *item = set.metadata; item < set.metadata + set.metadata_count; item++)
        if (strcmp(item->key, CHECKSUM_KEY) != 0)
            sum += (uint32_t)add_text(add_text(0, item->key), item->value);
    for (int i = 0; i < set.tensor_count; i++) {
        const NamedTensor *tensor = &set.tensors[i];
        uLong crc = add_text(0, tensor->name);
        crc = crc32_z(crc, (const Bytef *)tensor->shape.sizes, (size_t)tensor->shape.rank * sizeof(int32_t));
        crc = crc32_z(crc, (const Bytef *)tensor->values, (size_t)shape_count(tensor->shape) * sizeof(float));
        sum += (uint32_t)crc;
    }
    Checksum result;
    snprintf(result.text, sizeof result.text, "%08x", sum);
    return result;
}

bool model_file_write(const char *path, TensorSet set, Error *error) {
    char *version = format_text("%d", MODEL_FORMAT_VERSION);
    Metadata *metadata = allocate((size_t)set.metadata_count + 2, sizeof *metadata);
    metadata[0] = (Metadata){VERSION_KEY, version};
    for (int i = 0; i < set.metadata_count; i++)
        metadata[i + 1] = set.metadata[i];
    TensorSet sealed = {set.tensors, set.tensor_count, metadata, set.metadata_count + 1};
    Checksum sum = checksum(sealed);
    metadata[sealed.metadata_count++] = (Metadata){CHECKSUM_KEY, sum.text};
    bool written = safetensors_write(path, sealed, error);
    free(metadata);
    free(version);
    return written;
}

static bool check_version(const Safetensors *file, Error *error) {
    Place place = {safetensors_path(file), 0};
    const char *text = safetensors_metadata(file, VERSION_KEY);
    if (!text)
        return FAIL_AT(error, place, "a safetensors file, but not an nnc model: its metadata has no '%s'",
                       VERSION_KEY);
    char *end = nullptr;
    long version = strtol(text, &end, 10);
    if (*end || version < 1)
        return FAIL_AT(error, place, "the file is damaged: its format version is '%s'", text);
    if (version > MODEL_FORMAT_VERSION)
        return FAIL_AT(error, place,
                       "the model has format version %ld, and this nnc reads up to %d; update nnc", version,
                       MODEL_FORMAT_VERSION);
    return true;
}

static bool check_contents(const Safetensors *file, Error *error) {
    Place place = {safetensors_path(file), 0};
    TensorSet set = safetensors_contents(file);
    for (int i = 0; i < set.tensor_count; i++)
        if (!set.tensors[i].values)
            return FAIL_AT(error, place, "tensor '%s' is not aligned F32, as a model's are",
                           set.tensors[i].name);
    const char *stored = safetensors_metadata(file, CHECKSUM_KEY);
    if (!stored || strcmp(stored, checksum(set).text) != 0)
        return FAIL_AT(error, place,
                       "the file is damaged: its checksum does not match its contents; copy it again");
    return true;
}

Safetensors *model_file_open(const char *path, Error *error) {
    Safetensors *file = safetensors_open(path, error);
    if (!file || (check_version(file, error) && check_contents(file, error)))
        return file;
    safetensors_close(file);
    return nullptr;
}
