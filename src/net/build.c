/* From a config to layers with shapes and parameters. */
#include "base/numbers.h"
#include "layers/sources/input.h"
#include "net/graph.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LAYERS = 4096 };

const Option net_options[] = {
    INT_OPTION(Input, width, .fallback_help = "auto", .min = 1, .max = MAX_SIDE,
               .help = "the input's width; auto takes it from the data"),
    INT_OPTION(Input, height, .fallback_help = "auto", .min = 1, .max = MAX_SIDE,
               .help = "the input's height; auto takes it from the data"),
    INT_OPTION(Input, channels, .fallback_help = "auto", .min = 1, .max = MAX_CHANNELS,
               .help = "the input's channels; auto takes them from the data"),
    INT_OPTION(Input, inputs, .fallback_help = "none", .min = 1, .max = MAX_CHANNELS,
               .help = "the length of a flat input, in place of the three above"),
    NUMBERS_OPTION(Input, shape, .min = 1,
                   .help = "one sample's sizes, such as 50,40, in place of the four above"),
    INT_OPTION(Input, indices, .fallback_help = "none", .min = 1, .max = MAX_CHANNELS,
               .help = "says that the input's values are whole numbers below this, which have no gradient"),
    END_OPTIONS,
};

const Option plan_options[] = {
    FLAG_OPTION(PlanSettings, lssc,
                .help = "keep images for the backward pass at an eighth of their size, which makes the "
                        "gradients inexact"),
    END_OPTIONS,
};

static bool read_input(Layer *input, Error *error) {
    input->type = &input_layer;
    input->state = allocate(1, sizeof(Input));
    return options_read(input->section, net_options, input->state, error);
}

/* A name must not be taken for an index, nor be in use. */
static bool check_name(const Net *net, const Layer *layer, Error *error) {
    if (!layer->common.name)
        return true;
    bool well_formed = isalpha((unsigned char)layer->common.name[0]);
    for (const char *letter = layer->common.name; *letter; letter++)
        well_formed &= isalnum((unsigned char)*letter) || strchr("_-.", *letter);
    if (!well_formed)
        return FAIL_AT(
            error, layer_place(layer, "name"),
            "the name '%s' must start with a letter, and have only letters, digits, '_', '-' and '.'",
            layer->common.name);
    for (const Layer *other = net->layers; other < layer; other++)
        if (other->common.name && strcmp(other->common.name, layer->common.name) == 0)
            return FAIL_AT(error, layer_place(layer, "name"),
                           "the name '%s' is in use on line %d; choose another", layer->common.name,
                           layer_place(other, "name").line);
    return true;
}

static bool read_layers(Net *net, Error *error) {
    const Config *config = net->config;
    if (net->count == 0 || net->count > MAX_LAYERS)
        return FAIL_AT(error, (Place){config->file, 0}, "has %d layers after [net], and needs 1 to %d",
                       net->count, MAX_LAYERS);
    for (int index = -1; index < net->count; index++)
        net->layers[index] = (Layer){.section = &config->sections[index + 1], .index = index};
    if (!read_input(&net->layers[-1], error) ||
        !options_read(config->sections, plan_options, &net->settings, error))
        return false;
    for (Layer *layer = net->layers; layer < net->layers + net->count; layer++) {
        if (!layer_read(layer, error) || !check_name(net, layer, error))
            return false;
        for (Layer *frozen = net->layers; layer->common.stopbackward && frozen <= layer; frozen++)
            frozen->common.learning_rate = 0;
    }
    return true;
}

bool set_up_layers(Net *net, NetMode mode, int batch, Error *error) {
    net->mode = mode;
    net->training = mode != NET_PREDICT;
    layer_list_restart(&net->list);
    Setup setup = {net->device, net->training, batch, net->layers, &net->list, error};
    for (Layer *layer = net->layers - 1; layer < net->layers + net->count; layer++)
        if (!layer_set_up(layer, &setup))
            return false;
    return find_ports(net, error);
}

static int by_name(const void *left, const void *right) {
    const Parameter *one = left, *other = right;
    int order = strcmp(one->name, other->name);
    return order ? order : one->layer - other->layer;
}

/* Names may have dots, so two layers with different names can still give a tensor the same one. */
static bool check_parameter_names(const Net *net, Error *error) {
    int count = net->list.parameter_count;
    Parameter *sorted = allocate((size_t)count, sizeof *sorted);
    for (int index = 0; index < count; index++)
        sorted[index] = net->list.parameters[index];
    qsort(sorted, (size_t)count, sizeof *sorted, by_name);
    bool distinct = true;
    for (int index = 1; distinct && index < count; index++)
        if (strcmp(sorted[index - 1].name, sorted[index].name) == 0)
            distinct = FAIL_AT(error, layer_place(&net->layers[sorted[index].layer], "name"),
                               "layer %d has a tensor called '%s' too; choose another name",
                               sorted[index - 1].layer, sorted[index].name);
    free(sorted);
    return distinct;
}

Net *net_create(const Config *config, Device *device, Error *error) {
    Net *net = allocate(1, sizeof *net);
    *net = (Net){.config = config, .device = device, .count = config->section_count - 1, .arena = {device}};
    net->layers = (Layer *)allocate((size_t)config->section_count, sizeof(Layer)) + 1;
    if (!read_layers(net, error) || !set_up_layers(net, NET_PREDICT, 1, error) ||
        !check_parameter_names(net, error)) {
        net_destroy(net);
        return nullptr;
    }
    net->parameters = (Parameters){net->list.parameters, net->list.parameter_count, net->list.floats};
    net->parameter_data = allocate((size_t)net->parameters.count, sizeof(ParameterData));
    fuse_layers(net);
    return net;
}

void net_destroy(Net *net) {
    if (!net)
        return;
    layer_list_release(&net->list);
    for (int index = -1; index < net->count; index++)
        free(net->layers[index].state);
    free(net->layers - 1);
    free(net->nodes);
    free(net->inputs);
    free(net->outputs);
    free(net->parameter_data);
    free(net->parcels);
    forget_recordings(net);
    mirror_release(net->device, &net->values);
    mirror_release(net->device, &net->gradients);
    device_release(net->device, MEMORY_PINNED, &net->twins);
    arena_release(&net->arena);
    free(net);
}

const Parameters *net_parameters(const Net *net) {
    return &net->parameters;
}

bool net_allocate(Net *net, Error *error) {
    size_t bytes = (size_t)net->parameters.floats * sizeof(float);
    bool reserved = mirror_reserve(net->device, &net->values, MEMORY_HOST, bytes, "the weights", error);
    net->parameters.values = net->values.host.data;
    net->parameters.device_values = net->values.device.data;
    return reserved;
}

void net_initialize(Net *net, uint64_t seed) {
    for (int index = 0; index < net->parameters.count; index++)
        parameter_initialize(&net->parameters.list[index], seed, index, net->parameters.values);
}
