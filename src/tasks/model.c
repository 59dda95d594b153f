#include "tasks/model.h"

#include "base/memory.h"
#include "formats/json.h"
#include "tasks/automatic.h"
#include "tasks/task.h"

#include <stdlib.h>

const Option model_options[] = {
    INT_OPTION(ModelSettings, max_size, .fallback = 224, .min = 1, .max = MAX_IMAGE_SIDE,
               .help = "cap on a width and height that follow from the data"),
    FLOAT_OPTION(ModelSettings, label_smooth_eps, .min = 0, .max = 1,
                 .help = "share of each training target that goes to the other classes"),
    END_OPTIONS,
};

/* A model file holds only UTF-8, so this is how a model knows a class. The caller frees it. */
static char *storable_name(const char *name) {
    json_t *text = json_text(name);
    char *spelled = format_text("%s", json_string_value(text));
    json_decref(text);
    return spelled;
}

bool model_build(Model *model, Device *device, Error *error) {
    const Section *section = &model->config->sections[0];
    model->net = net_create(model->config, device, error);
    if (!model->net)
        return false;
    model->task = net_has_loss(model->net) ? &classify_task : &plain_task;
    return options_read(section, model_options, &model->settings, error) &&
           preprocessing_read(&model->preprocessing, section, net_input_shape(model->net), error) &&
           model->task->check(model, error);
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
    return NULL;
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

void model_read_output(const Model *model, int row, float *values) {
    Shape shape = net_output_shape(model->net);
    shape.sizes[0] = 1;
    tensor_to_pytorch(shape, net_output(model->net) + row * shape_count(shape), values);
}

bool model_match_classes(const Model *model, Dataset *dataset, Error *error) {
    for (char **name = dataset->classes.items; name < dataset->classes.items + dataset->classes.count;
         name++) {
        char *spelled = storable_name(*name);
        free(*name);
        *name = spelled;
    }
    return dataset_adopt_classes(dataset, model->classes.items, model->classes.count, error);
}
