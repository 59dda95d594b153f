/* A new run's first weights: random ones, or another model's. */
#include "tasks/automatic.h"
#include "tasks/model_store.h"

#include <string.h>

/* The layer with the last weight up to this layer, or -1. */
static int head_before(const Model *model, int layer) {
    const Parameters *parameters = net_parameters(model->net);
    for (int i = parameters->count - 1; i >= 0; i--)
        if (parameters->list[i].role == PARAMETER_WEIGHT && parameters->list[i].layer <= layer)
            return parameters->list[i].layer;
    return -1;
}

static int head_layer(const Model *model) {
    return head_before(model, net_layer_count(model->net));
}

/* The net's head, or that of an earlier loss over the same classes. */
static bool is_head(const Model *model, int layer) {
    for (int i = 0; i < net_output_count(model->net); i++) {
        NetOutput output = net_output_at(model->net, i);
        if (output.is_loss && shape_sample_count(output.target_shape) == model->classes.count &&
            head_before(model, output.layer) == layer)
            return true;
    }
    return layer == head_layer(model);
}

static bool same_classes(const Names *a, const Names *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

static bool has_parameter(const Model *model, const char *name) {
    const Parameters *parameters = net_parameters(model->net);
    for (int i = 0; i < parameters->count; i++)
        if (strcmp(parameters->list[i].name, name) == 0)
            return true;
    return false;
}

/* Weights that would be dropped in silence mean that the cfg is not the one the user had in mind. */
static bool check_all_used(const Model *model, const Model *source, bool reset, Error *error) {
    const Parameters *offered = net_parameters(source->net);
    for (const Parameter *parameter = offered->list; parameter < offered->list + offered->count; parameter++)
        if (!(reset && is_head(source, parameter->layer)) && !has_parameter(model, parameter->name))
            return FAIL(error, "%s has the tensor '%s', for which %s has no place; use that model's cfg",
                        safetensors_path(source->file), parameter->name, model->config->file);
    return true;
}

static bool adopt_weights(Model *model, const Model *source, Error *error) {
    bool reset = !same_classes(&model->classes, &source->classes);
    const Parameters *parameters = net_parameters(model->net);
    for (int i = 0; i < parameters->count; i++) {
        const Parameter *parameter = &parameters->list[i];
        if (reset && is_head(model, parameter->layer))
            continue;
        const float *stored = model_find_tensor(source->file, "", parameter, error);
        if (!stored)
            return FAIL_AT(error, model->config->sections[parameter->layer + 1].place,
                           "the weights do not fit this layer: %s", error->message);
        parameter_from_pytorch(parameter, stored, parameters->values);
    }
    if (!check_all_used(model, source, reset, error))
        return false;
    if (reset && model->classes.count == 0)
        notice("%s is a classifier, so the head (layer %d) starts afresh", safetensors_path(source->file),
               head_layer(model));
    else if (reset)
        notice("%s was trained on %d other classes, so the head (layer %d) starts afresh for these %d",
               safetensors_path(source->file), source->classes.count, head_layer(model),
               model->classes.count);
    return true;
}

static bool initialize(Model *model, Error *error) {
    DataSettings settings;
    if (!options_read(&model->config->sections[0], data_options, &settings, error) ||
        !net_allocate(model->net, error))
        return false;
    net_initialize(model->net, (uint64_t)settings.seed);
    return true;
}

Model *model_start(Config *config, const Dataset *dataset, const char *weights, Device *device,
                   Error *error) {
    Model *source = weights ? model_load(weights, device, error) : nullptr;
    if (weights && !source) {
        config_destroy(config);
        return nullptr;
    }
    if (source)
        automatic_inherit(config, source);
    Model *model = model_create(config, dataset, device, error);
    bool ready = model && initialize(model, error) && (!source || adopt_weights(model, source, error));
    model_destroy(source);
    if (ready)
        return model;
    model_destroy(model);
    return nullptr;
}
