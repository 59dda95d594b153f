#include "tasks/model_store.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "formats/model_file.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const char CFG_KEY[] = "cfg", CLASSES_KEY[] = "classes", PREPROCESSING_KEY[] = "preprocessing",
                  DATA_KEY[] = "data_fingerprint";

static char *dump_and_release(json_t *json) {
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(json);
    return text;
}

static char *classes_text(const Names *classes) {
    json_t *list = json_array();
    for (int i = 0; i < classes->count; i++)
        json_array_append_new(list, json_string(classes->items[i]));
    return dump_and_release(list);
}

static json_t *numbers_json(const Numbers *numbers) {
    json_t *list = json_array();
    for (int i = 0; i < numbers->count; i++)
        json_array_append_new(list, json_real(numbers->items[i]));
    return list;
}

/* For other programs. nnc itself reads the same facts from the cfg. */
static char *preprocessing_text(const Preprocessing *preprocessing) {
    json_t *input = json_array();
    for (int axis = 1; axis < preprocessing->input.rank; axis++)
        json_array_append_new(input, json_integer(preprocessing->input.sizes[axis]));
    return dump_and_release(json_pack("{s:o, s:b, s:s, s:o, s:o}", "input", input, "pictures",
                                      preprocessing->pictures && preprocessing->input.channels_last, "resize",
                                      resize_rules[preprocessing->resize], "mean",
                                      numbers_json(&preprocessing->mean), "std",
                                      numbers_json(&preprocessing->std)));
}

/* A net's tensors in PyTorch's layouts. */
typedef struct {
    NamedTensor *tensors;
    int count;
    float *next; /* where the next one's values go */
} Export;

static bool holds(ParameterBuffer buffer, const Parameter *parameter) {
    return parameter->rate != 0 || (buffer.with_statistics && parameter->role == PARAMETER_STATISTIC);
}

static void export_tensor(Export *export, const Parameter *parameter, ParameterBuffer buffer) {
    parameter_to_pytorch(parameter, buffer.flat, export->next);
    APPEND(
        export->tensors, export->count,
        (NamedTensor){format_text("%s%s", buffer.prefix, parameter->name), parameter->shape, export->next});
    export->next += parameter->count;
}

static bool write_with_metadata(const Model *model, const char *path, const Export *export,
                                const ModelExtras *extras, Error *error) {
    const Metadata own[] = {
        {CFG_KEY, config_text(model->config)},
        {CLASSES_KEY, classes_text(&model->classes)},
        {PREPROCESSING_KEY, preprocessing_text(&model->preprocessing)},
        {DATA_KEY, format_text("%016" PRIx64, model->data_fingerprint)},
    };
    int count = COUNT_OF(own) + extras->metadata_count;
    Metadata *metadata = allocate((size_t)count, sizeof *metadata);
    for (int i = 0; i < count; i++)
        metadata[i] = i < COUNT_OF(own) ? own[i] : extras->metadata[i - COUNT_OF(own)];
    bool written =
        model_file_write(path, (TensorSet){export->tensors, export->count, metadata, count}, error);
    for (int i = 0; i < COUNT_OF(own); i++)
        free((char *)own[i].value);
    free(metadata);
    return written;
}

bool model_save(const Model *model, const char *path, const ModelExtras *extras, Error *error) {
    const ModelExtras none = {};
    extras = extras ? extras : &none;
    const Parameters *parameters = net_parameters(model->net);
    Pages converted = {};
    size_t bytes = (size_t)parameters->floats * sizeof(float) * (size_t)(1 + extras->buffer_count);
    if (!pages_reserve(&converted, bytes, "saving the model", error))
        return false;

    Export export = {.next = converted.data};
    for (int i = 0; i < parameters->count; i++)
        export_tensor(&export, &parameters->list[i], (ParameterBuffer){"", .flat = parameters->values});
    for (int extra = 0; extra < extras->buffer_count; extra++)
        for (int i = 0; i < parameters->count; i++)
            if (extras->buffers[extra].flat && holds(extras->buffers[extra], &parameters->list[i]))
                export_tensor(&export, &parameters->list[i], extras->buffers[extra]);
    bool written = write_with_metadata(model, path, &export, extras, error);

    for (int i = 0; i < export.count; i++)
        free((char *)export.tensors[i].name);
    free(export.tensors);
    pages_release(&converted);
    return written;
}

const float *model_find_tensor(const Safetensors *file, const char *prefix, const Parameter *parameter,
                               Error *error) {
    Place place = {safetensors_path(file), 0};
    char *name = format_text("%s%s", prefix, parameter->name);
    const NamedTensor *tensor = safetensors_find(file, name);
    Shape needed = parameter->shape;
    bool fits = tensor && tensor->shape.rank == needed.rank &&
                memcmp(tensor->shape.sizes, needed.sizes, (size_t)needed.rank * sizeof *needed.sizes) == 0;
    if (!tensor)
        error_set(error, place, "there is no tensor '%s'", name);
    else if (!fits)
        error_set(error, place, "tensor '%s' is %s, but the net needs %s", name,
                  whole_shape_text(tensor->shape).text, whole_shape_text(needed).text);
    free(name);
    return fits ? tensor->values : nullptr;
}

static bool read_tensors(const Model *model, ParameterBuffer buffer, bool only_learning, Error *error) {
    const Parameters *parameters = net_parameters(model->net);
    for (int i = 0; i < parameters->count; i++) {
        const Parameter *parameter = &parameters->list[i];
        if (only_learning && !holds(buffer, parameter))
            continue;
        const float *stored = model_find_tensor(model->file, buffer.prefix, parameter, error);
        if (!stored)
            return false;
        parameter_from_pytorch(parameter, stored, buffer.flat);
    }
    return true;
}

bool model_read_buffer(const Model *model, ParameterBuffer buffer, Error *error) {
    return !buffer.flat || read_tensors(model, buffer, true, error);
}

static const char *required_metadata(const Safetensors *file, const char *key, Error *error) {
    const char *value = safetensors_metadata(file, key);
    if (!value)
        error_set(error, (Place){safetensors_path(file), 0}, "the model's metadata has no '%s'", key);
    return value;
}

static bool read_classes(Model *model, Error *error) {
    const char *text = required_metadata(model->file, CLASSES_KEY, error);
    if (!text)
        return false;
    json_t *list = json_loads(text, 0, nullptr);
    for (size_t i = 0; json_is_string(json_array_get(list, i)); i++)
        APPEND(model->classes.items, model->classes.count,
               format_text("%s", json_string_value(json_array_get(list, i))));
    bool valid = json_is_array(list) && json_array_size(list) == (size_t)model->classes.count;
    json_decref(list);
    return valid || FAIL_AT(error, ((Place){safetensors_path(model->file), 0}),
                            "the model's '%s' is not a JSON list of names", CLASSES_KEY);
}

Safetensors *model_open_file(const char *path, Error *error) {
    if (path_has_extension(path, ".cfg") && !path_is_folder(path)) {
        error_set(error, (Place){path, 0},
                  "a cfg has no weights; give the run folder that training it made, or a model file");
        return nullptr;
    }
    if (!path_is_folder(path))
        return model_file_open(path, error);
    char *best = path_join(path, BEST_MODEL), *last = path_join(path, LAST_MODEL);
    Safetensors *file = nullptr;
    if (path_exists(best))
        file = model_file_open(best, error);
    else if (path_exists(last))
        error_set(error, (Place){path, 0}, "this run has no best model yet; resume it, or use %s", last);
    else
        error_set(error, (Place){path, 0}, "not a run folder: it has no " BEST_MODEL);
    free(best);
    free(last);
    return file;
}

Config *model_stored_config(const Safetensors *file, Error *error) {
    const char *text = required_metadata(file, CFG_KEY, error);
    return text ? config_parse(text, safetensors_path(file), error) : nullptr;
}

Model *model_restore(Safetensors *file, Config *config, Device *device, Error *error) {
    Model *model = allocate(1, sizeof *model);
    model->file = file;
    model->config = config;
    const char *fingerprint = safetensors_metadata(file, DATA_KEY);
    model->data_fingerprint = fingerprint ? strtoull(fingerprint, nullptr, 16) : 0;
    if (config && read_classes(model, error) && model_build(model, device, error) &&
        net_allocate(model->net, error) &&
        read_tensors(model, (ParameterBuffer){"", .flat = net_parameters(model->net)->values}, false, error))
        return model;
    model_destroy(model);
    return nullptr;
}

Model *model_load(const char *path, Device *device, Error *error) {
    Safetensors *file = model_open_file(path, error);
    return file ? model_restore(file, model_stored_config(file, error), device, error) : nullptr;
}
