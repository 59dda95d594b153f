/* The safetensors format: the header's length, a JSON header, then the tensors' bytes. */
#pragma once

#include "base/error.h"
#include "compute/tensor.h"

typedef struct {
    const char *name;
    Shape shape;         /* as in the file; a scalar has rank 0 */
    const float *values; /* when read: null unless the tensor is F32 and aligned */
} NamedTensor;

typedef struct {
    const char *key, *value; /* UTF-8 */
} Metadata;

typedef struct {
    const NamedTensor *tensors; /* in the order of their bytes */
    int tensor_count;
    const Metadata *metadata;
    int metadata_count;
} TensorSet;

/* Atomic. The same set always gives the same bytes. */
bool safetensors_write(const char *path, TensorSet set, Error *error);

/* A mapped file. Whatever it hands out lasts until it is closed. */
typedef struct Safetensors Safetensors;

Safetensors *safetensors_open(const char *path, Error *error);
void safetensors_close(Safetensors *file);

const char *safetensors_path(const Safetensors *file);
TensorSet safetensors_contents(const Safetensors *file);
/* These give null for what the file lacks. */
const NamedTensor *safetensors_find(const Safetensors *file, const char *name);
const char *safetensors_metadata(const Safetensors *file, const char *key);
