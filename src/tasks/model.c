#include "tasks/model.h"

#include "base/memory.h"
#include "formats/json.h"
#include "tasks/automatic.h"
#include "tasks/infer.h"
#include "tasks/task.h"

#include <stdlib.h>

const Option model_options[] = {
    INT_OPTION(ModelSettings, max_size, .fallback = 224, .min = 1, .max = MAX_IMAGE_SIDE,
               .help = "cap on a width and height that follow from the data"),
    FLOAT_OPTION(ModelSettings, label_smooth_eps, .min = 0, .max = 1,
                 .help = "share of each training target that goes to the other classes"),
    FLAG_OPTION(ModelSettings, classify,
                .fallback_help =
                    "1, or 0 if the net ends in targets=indices, or in a [cost] with no word of classes",
                .help = "whether y.npy holds class labels, or else values for the net to give"),
    FLAG_OPTION(ModelSettings, mirror_average,
                .help = "outside training, average the scores of each picture and its mirror image"),
    END_OPTIONS,
};

/* A model file holds only UTF-8, so this is how a model knows a class. The caller frees it. */
static char *storable_name(const char *name) {
    json_t *text = json_text(name);
    char *spelled = format_text("%s", json_string_value(text));
    json_decref(text);
    return spelled;
}

static bool check_inputs(const Model *model, int batch, Error *error) {
    for (int i = 1; i < net_input_count(model->net); i++) {
        NetInput input = net_input_at(model->net, i);
        if (!input.name || shape_batch(input.shape) != batch)
            return FAIL_AT(error, model->config->sections[input.layer + 1].place,
                           "data for a further input comes from NAME_train.npy, a row for each sample; give "
                           "this [input] a name= and no batch=");
    }
    return true;
}

/* An output before the last may be one row that all samples share, such as prior boxes. */
static bool check_outputs(const Model *model, int batch, const Shape *alone, Error *error) {
    for (int i = 0, count = net_output_count(model->net); i < count; i++) {
        NetOutput output = net_output_at(model->net, i);
        bool is_common = shape_batch(output.shape) == 1 && i < count - 1 && !output.is_loss;
        if ((shape_batch(output.shape) != batch && !is_common) ||
            shape_sample_count(output.shape) != shape_count(alone[i]) ||
            (output.is_loss && shape_batch(output.target_shape) != batch))
            return FAIL_AT(error, model->config->sections[output.layer + 1].place,
                           "the net's output does not have a row for each sample; keep the batch on axis 0");
    }
    return true;
}

/* Data comes and results go a sample at a time. It starts and ends with the net set up for a batch of one. */
static bool check_rows(const Model *model, Error *error) {
    Shape *alone = allocate((size_t)net_output_count(model->net), sizeof *alone);
    for (int i = 0; i < net_output_count(model->net); i++)
        alone[i] = net_output_at(model->net, i).shape;
    size_t bytes;
    bool has_rows = check_inputs(model, 1, error);
    for (int batch = 2; has_rows && batch > 0; batch--)
        has_rows = net_measure(model->net, NET_PREDICT, batch, &bytes, error) &&
                   check_inputs(model, batch, error) && check_outputs(model, batch, alone, error);
    free(alone);
    return has_rows;
}

bool model_build(Model *model, Device *device, Error *error) {
    const Section *section = &model->config->sections[0];
    model->net = net_create(model->config, device, error);
    if (!model->net)
        return false;
    bool meets_data = model->file || model->data_fingerprint;
    bool has_classes = model->classes.count > 0 || automatic_wants_labels(model->config);
    model->task = net_has_loss(model->net) && has_classes ? &classify_task : &plain_task;
    return options_read(section, model_options, &model->settings, error) &&
           preprocessing_read(&model->preprocessing, section, net_input_shape(model->net), error) &&
           (!meets_data || check_rows(model, error)) && model->task->check(model, error) &&
           infer_check(model, error);
}

Model *model_create(Config *config, const Dataset *dataset, Device *device, Error *error) {
    Model *model = allocate(1, sizeof *model);
    model->config = config;
    if (dataset) {
        model->data_fingerprint = dataset->fingerprint;
        for (int i = 0; i < dataset->classes.count; i++)
            APPEND(model->classes.items, model->classes.count, storable_name(dataset->classes.items[i]));
    }
    if (options_read(&config->sections[0], model_options, &model->settings, error) &&
        automatic_resolve(config, dataset, model->settings.max_size, error) &&
        model_build(model, device, error)) {
        if (dataset)
            automatic_resolve_pictures(model, dataset);
        return model;
    }
    model_destroy(model);
    return nullptr;
}

void model_destroy(Model *model) {
    if (!model)
        return;
    if (model->net)
        net_destroy(model->net);
    config_destroy(model->config);
    names_free(&model->classes);
    safetensors_close(model->file);
    free(model);
}

void model_read_output(const Model *model, int output, int row, float *values) {
    NetOutput port = net_output_at(model->net, output);
    const float *stored = port.values + row % shape_batch(port.shape) * shape_sample_count(port.shape);
    port.shape.sizes[0] = 1;
    tensor_to_pytorch(port.shape, stored, values);
}

bool model_match_classes(const Model *model, Dataset *dataset, Error *error) {
    if (model->task != &classify_task)
        return true;
    for (char **name = dataset->classes.items; name < dataset->classes.items + dataset->classes.count;
         name++) {
        char *spelled = storable_name(*name);
        free(*name);
        *name = spelled;
    }
    return dataset_adopt_classes(dataset, model->classes.items, model->classes.count, error);
}
