#include "formats/safetensors.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <jansson.h>
#include <limits.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian, and is not swapped");

enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 64, MAX_HEADER_BYTES = 32 << 20 };

static const char METADATA_KEY[] = "__metadata__";

static size_t tensor_bytes(const NamedTensor *tensor) {
    return (size_t)shape_count(tensor->shape) * sizeof(float);
}

static json_t *describe_tensor(const NamedTensor *tensor, size_t offset) {
    json_t *sizes = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        json_array_append_new(sizes, json_integer(tensor->shape.sizes[axis]));
    return json_pack("{s:s, s:o, s:[I,I]}", "dtype", "F32", "shape", sizes, "data_offsets",
                     (json_int_t)offset, (json_int_t)offset + (json_int_t)tensor_bytes(tensor));
}

static bool add_once(json_t *object, const char *key, json_t *value, Place place, Error *error) {
    bool repeated = json_object_get(object, key) != nullptr;
    if (json_object_set_new(object, key, value) != 0)
        return FAIL_AT(error, place, "cannot store '%s': the format holds only UTF-8 text", key);
    return !repeated || FAIL_AT(error, place, "cannot store two things named '%s'", key);
}

static char *header_text(TensorSet set, Place place, Error *error) {
    json_t *metadata = json_object(), *header = json_pack("{s:o}", METADATA_KEY, metadata);
    bool valid = true;
    for (int i = 0; valid && i < set.metadata_count; i++)
        valid = add_once(metadata, set.metadata[i].key, json_string(set.metadata[i].value), place, error);
    size_t offset = 0;
    for (int i = 0; valid && i < set.tensor_count; i++) {
        valid = add_once(header, set.tensors[i].name, describe_tensor(&set.tensors[i], offset), place, error);
        offset += tensor_bytes(&set.tensors[i]);
    }
    char *text = valid ? json_dumps(header, JSON_COMPACT) : nullptr;
    json_decref(header);
    if (valid && (!text || strlen(text) + DATA_ALIGNMENT > MAX_HEADER_BYTES)) {
        error_set(error, place, "the names and metadata take more than %d MiB", MAX_HEADER_BYTES >> 20);
        free(text);
        return nullptr;
    }
    return text;
}

bool safetensors_write(const char *path, TensorSet set, Error *error) {
    char *header = header_text(set, (Place){path, 0}, error);
    AtomicFile file;
    bool opened = header && atomic_file_open(&file, path, error);
    if (opened) {
        int64_t length = round_up(LENGTH_BYTES + (int64_t)strlen(header), DATA_ALIGNMENT) - LENGTH_BYTES;
        fwrite(&length, LENGTH_BYTES, 1, file.stream);
        fprintf(file.stream, "%-*s", (int)length, header);
        for (int i = 0; i < set.tensor_count; i++)
            fwrite(set.tensors[i].values, 1, tensor_bytes(&set.tensors[i]), file.stream);
    }
    free(header);
    return opened && atomic_file_commit(&file, error);
}

struct Safetensors {
    char *path;
    Mapping mapping;
    json_t *header;  /* owns the names and the metadata */
    json_t *indices; /* of the tensors, by name */
    const char *data;
    int64_t data_bytes;
    NamedTensor *tensors;
    int tensor_count;
    Metadata *metadata;
    int metadata_count;
};

/* A tensor as the header describes it. */
typedef struct {
    NamedTensor tensor;
    json_int_t begin, end;
    bool is_f32;
} Extent;

#define REFUSE(file, error, ...) FAIL_AT(error, ((Place){(file)->path, 0}), __VA_ARGS__)

/* The files that people end up with in place of a model. */
static const char *foreign_kind(Mapping mapping) {
    static const struct {
        const char *start, *kind;
    } kinds[] = {
        {"version https://git-lfs", "it is a Git LFS pointer; fetch the real file with `git lfs pull`"},
        {"PK\3\4", "it is a zip archive, as PyTorch's .pt files are"},
        {"\x1f\x8b", "it is compressed with gzip"},
        {"<", "it looks like a web page; download the file again"},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (memcmp(mapping.data, kinds[i].start, MIN(mapping.bytes, strlen(kinds[i].start))) == 0)
            return kinds[i].kind;
    return "it does not start with that format's header";
}

static bool read_header(Safetensors *file, Error *error) {
    const char *bytes = file->mapping.data;
    size_t size = file->mapping.bytes;
    if (size == 0)
        return REFUSE(file, error, "the file is empty");
    if (size <= LENGTH_BYTES)
        return REFUSE(file, error, "the file is truncated: it has only %zu bytes", size);
    uint64_t length = 0;
    memcpy(&length, bytes, LENGTH_BYTES);
    if (bytes[LENGTH_BYTES] != '{' || length > UINT32_MAX)
        return REFUSE(file, error, "not a safetensors file: %s", foreign_kind(file->mapping));
    if (length > MAX_HEADER_BYTES)
        return REFUSE(file, error, "the header is over the limit of %d MiB", MAX_HEADER_BYTES >> 20);
    if (length > size - LENGTH_BYTES)
        return REFUSE(file, error, "the file is truncated: it ends inside its header, after %zu bytes", size);
    json_error_t problem;
    file->header = json_loadb(bytes + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &problem);
    if (!file->header)
        return REFUSE(file, error, "the header is damaged: %s", problem.text);
    file->data = bytes + LENGTH_BYTES + length;
    file->data_bytes = (int64_t)(size - LENGTH_BYTES - length);
    return true;
}

static bool read_metadata(Safetensors *file, Error *error) {
    json_t *metadata = json_object_get(file->header, METADATA_KEY), *value = nullptr;
    if (metadata && !json_is_object(metadata) && !json_is_null(metadata))
        return REFUSE(file, error, "the header is damaged: its metadata is not an object");
    const char *key = nullptr;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return REFUSE(file, error, "the header is damaged: the metadata '%s' is not text", key);
        APPEND(file->metadata, file->metadata_count, (Metadata){key, json_string_value(value)});
    }
    return true;
}

static bool read_shape(const json_t *sizes, Shape *shape) {
    if (!json_is_array(sizes) || json_array_size(sizes) > MAX_RANK)
        return false;
    shape->rank = (int)json_array_size(sizes);
    int64_t bytes = sizeof(float);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *item = json_array_get(sizes, (size_t)axis);
        json_int_t size = json_integer_value(item);
        if (!json_is_integer(item) || size < 0 || size > INT_MAX || ckd_mul(&bytes, bytes, size))
            return false;
        shape->sizes[axis] = (int)size;
    }
    return true;
}

static bool read_extent(json_t *description, Extent *extent) {
    const char *type = nullptr;
    json_t *sizes = nullptr;
    if (json_unpack(description, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &sizes, "data_offsets",
                    &extent->begin, &extent->end) != 0)
        return false;
    extent->is_f32 = strcmp(type, "F32") == 0;
    return read_shape(sizes, &extent->tensor.shape) && 0 <= extent->begin && extent->begin <= extent->end &&
           (!extent->is_f32 || (size_t)(extent->end - extent->begin) == tensor_bytes(&extent->tensor));
}

static int compare_extents(const void *left, const void *right) {
    const Extent *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* The format requires the tensors to cover the data exactly. */
static bool check_coverage(const Safetensors *file, const Extent *sorted, int count, Error *error) {
    long long covered = 0;
    for (int i = 0; i < count; i++) {
        if (sorted[i].begin != covered)
            return REFUSE(file, error, "the header is damaged: tensor '%s' overlaps another or leaves a gap",
                          sorted[i].tensor.name);
        covered = sorted[i].end;
    }
    if (covered > file->data_bytes)
        return REFUSE(file, error, "the file is truncated: its last %lld bytes are missing",
                      covered - file->data_bytes);
    if (covered < file->data_bytes)
        return REFUSE(file, error, "the file is damaged: %lld bytes follow its last tensor",
                      file->data_bytes - covered);
    return true;
}

static bool read_tensors(Safetensors *file, Extent *extents, Error *error) {
    int count = 0;
    const char *name = nullptr;
    json_t *description = nullptr;
    json_object_foreach(file->header, name, description) {
        if (strcmp(name, METADATA_KEY) == 0)
            continue;
        extents[count].tensor.name = name;
        if (!read_extent(description, &extents[count++]))
            return REFUSE(file, error, "the header is damaged: tensor '%s' has a bad type, shape or size",
                          name);
    }
    qsort(extents, (size_t)count, sizeof *extents, compare_extents);
    if (!check_coverage(file, extents, count, error))
        return false;
    for (int i = 0; i < count; i++) {
        const void *start = file->data + extents[i].begin;
        if (extents[i].is_f32 && (uintptr_t)start % sizeof(float) == 0)
            extents[i].tensor.values = start;
        json_object_set_new(file->indices, extents[i].tensor.name, json_integer(i));
        APPEND(file->tensors, file->tensor_count, extents[i].tensor);
    }
    return true;
}

Safetensors *safetensors_open(const char *path, Error *error) {
    Safetensors *file = allocate(1, sizeof *file);
    file->path = format_text("%s", path);
    file->indices = json_object();
    bool valid =
        file_map(path, &file->mapping, error) && read_header(file, error) && read_metadata(file, error);
    Extent *extents = allocate(json_object_size(file->header), sizeof *extents);
    valid = valid && read_tensors(file, extents, error);
    free(extents);
    if (valid)
        return file;
    safetensors_close(file);
    return nullptr;
}

void safetensors_close(Safetensors *file) {
    if (!file)
        return;
    json_decref(file->header);
    json_decref(file->indices);
    file_unmap(&file->mapping);
    free(file->tensors);
    free(file->metadata);
    free(file->path);
    free(file);
}

const char *safetensors_path(const Safetensors *file) {
    return file->path;
}

TensorSet safetensors_contents(const Safetensors *file) {
    return (TensorSet){file->tensors, file->tensor_count, file->metadata, file->metadata_count};
}

const NamedTensor *safetensors_find(const Safetensors *file, const char *name) {
    const json_t *index = json_object_get(file->indices, name);
    return index ? &file->tensors[json_integer_value(index)] : nullptr;
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, METADATA_KEY), key));
}
