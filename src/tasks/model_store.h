/* Models in files. docs/model-format.md describes the contents. */
#pragma once

#include "tasks/model.h"

/* The models in a run folder. */
#define BEST_MODEL "best.safetensors"
#define LAST_MODEL "last.safetensors"

/* Floats laid out like the net's values. Each learning parameter's part is stored as PREFIX + its name. */
typedef struct {
    const char *prefix; /* such as "optimizer/first_moment/" */
    float *flat;
    bool with_statistics; /* store the parts of batch norm's statistics too */
} ParameterBuffer;

/* What makes a model file a checkpoint. */
typedef struct {
    const ParameterBuffer *buffers; /* one whose `flat` is null is passed over */
    int buffer_count;
    const Metadata *metadata; /* read it back with safetensors_metadata(model->file, key) */
    int metadata_count;
} ModelExtras;

/* Stores the net's present values. `extras` may be null. */
bool model_save(const Model *model, const char *path, const ModelExtras *extras, Error *error);

/* Takes a model file, or a run folder for its best model. The net is allocated, but not planned. */
Model *model_load(const char *path, Device *device, Error *error);

/* The three steps of model_load, for changing the config on the way. The last takes over file and config. */
Safetensors *model_open_file(const char *path, Error *error);
Config *model_stored_config(const Safetensors *file, Error *error);
Model *model_restore(Safetensors *file, Config *config, Device *device, Error *error);

/* Fills a buffer that was saved as an extra of this restored model. A null `flat` is passed over. */
bool model_read_buffer(const Model *model, ParameterBuffer buffer, Error *error);

/* The values stored as PREFIX + the parameter's name, provided that they have its shape. */
const float *model_find_tensor(const Safetensors *file, const char *prefix, const Parameter *parameter,
                               Error *error);
