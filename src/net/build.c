/* From a config to layers with shapes and parameters. */
#include "base/numbers.h"
#include "net/finish.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LAYERS = 4096 };

typedef struct {
    int width, height, channels, inputs;
} InputSize;

const Option net_options[] = {
    INT_OPTION(InputSize, width, .fallback_help = "auto", .min = 1, .max = MAX_SIDE,
               .help = "the input's width; auto takes it from the data"),
    INT_OPTION(InputSize, height, .fallback_help = "auto", .min = 1, .max = MAX_SIDE,
               .help = "the input's height; auto takes it from the data"),
    INT_OPTION(InputSize, channels, .fallback_help = "auto", .min = 1, .max = MAX_CHANNELS,
               .help = "the input's channels; auto takes them from the data"),
    INT_OPTION(InputSize, inputs, .fallback_help = "none", .min = 1, .max = MAX_CHANNELS,
               .help = "the length of a flat input, in place of the three above"),
    END_OPTIONS,
};

static bool read_input(Layer *input, Error *error) {
    InputSize size;
    if (!options_read(input->section, net_options, &size, error))
        return false;
    bool is_image = size.width && size.height && size.channels;
    if (!is_image && !size.inputs)
        return FAIL_AT(error, input->section->place, "[net] needs width, height and channels, or inputs");
    if (is_image && size.inputs && (double)size.width * size.height * size.channels != size.inputs)
        return FAIL_AT(error, layer_place(input, "inputs"),
                       "inputs=%d is not width x height x channels; remove it", size.inputs);
    input->shape = is_image ? image_shape(1, size.channels, size.height, size.width)
                            : (Shape){2, {1, size.inputs}, false};
    return true;
}

/* A name must not be taken for an index, nor be in use. */
static bool check_name(const Net *net, const Layer *layer, Error *error) {
    if (!layer->name)
        return true;
    bool well_formed = isalpha((unsigned char)layer->name[0]);
    for (const char *letter = layer->name; *letter; letter++)
        well_formed &= isalnum((unsigned char)*letter) || strchr("_-.", *letter);
    if (!well_formed)
        return FAIL_AT(
            error, layer_place(layer, "name"),
            "the name '%s' must start with a letter, and have only letters, digits, '_', '-' and '.'",
            layer->name);
    for (const Layer *other = net->layers; other < layer; other++)
        if (other->name && strcmp(other->name, layer->name) == 0)
            return FAIL_AT(error, layer_place(layer, "name"),
                           "the name '%s' is in use on line %d; choose another", layer->name,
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
    if (!read_input(&net->layers[-1], error))
        return false;
    for (Layer *layer = net->layers; layer < net->layers + net->count; layer++) {
        layer->type = layer_type_find(layer->section, error);
        if (!layer->type)
            return false;
        layer->state = allocate(1, layer->type->state_size);
        if (!layer_read_options(layer, error) || !check_name(net, layer, error))
            return false;
        for (Layer *frozen = net->layers; layer->stopbackward && frozen <= layer; frozen++)
            frozen->learning_rate = 0;
    }
    return true;
}

bool set_up_layers(Net *net, bool training, int batch, Error *error) {
    net->training = training;
    net->layers[-1].shape.sizes[0] = batch;
    if (!layer_check_size(&net->layers[-1], error))
        return false;
    Setup setup = {net->device, training, net->layers, &net->declared, error};
    for (Layer *layer = net->layers; layer < net->layers + net->count; layer++) {
        const Layer *previous = layer - 1;
        layer->inputs[0] = previous;
        layer->input_count = 1;
        layer->shape = previous->shape;
        layer->first_parameter = previous->first_parameter + previous->parameter_count;
        layer->parameter_count = 0;
        layer->workspace_bytes = 0;
        if (!layer->type->setup(layer, &setup) || !layer_check_size(layer, error))
            return false;
        finish_add_parameters(layer, &setup);
    }
    return true;
}

Net *net_create(const Config *config, Device *device, Error *error) {
    Net *net = allocate(1, sizeof *net);
    *net = (Net){.config = config, .device = device, .count = config->section_count - 1};
    net->layers = (Layer *)allocate((size_t)config->section_count, sizeof(Layer)) + 1;
    net->nodes = (Node *)allocate((size_t)config->section_count, sizeof(Node)) + 1;
    if (!read_layers(net, error) || !set_up_layers(net, false, 1, error)) {
        net_destroy(net);
        return NULL;
    }
    net->parameters = (Parameters){net->declared.list, net->declared.count, net->declared.floats, NULL, NULL};
    fuse_layers(net);
    return net;
}

void net_destroy(Net *net) {
    if (!net)
        return;
    for (int index = 0; index < net->count; index++)
        free(net->layers[index].state);
    for (int index = 0; index < net->declared.count; index++)
        free(net->declared.list[index].name);
    free(net->declared.list);
    free(net->layers - 1);
    free(net->nodes - 1);
    pages_release(&net->values);
    pages_release(&net->gradients);
    arena_release(&net->arena);
    free(net);
}

const Parameters *net_parameters(const Net *net) {
    return &net->parameters;
}

bool net_allocate(Net *net, Error *error) {
    bool reserved =
        pages_reserve(&net->values, (size_t)net->parameters.floats * sizeof(float), "the weights", error);
    net->parameters.values = net->values.data;
    return reserved;
}

void net_initialize(Net *net, uint64_t seed) {
    for (int index = 0; index < net->parameters.count; index++)
        parameter_initialize(&net->parameters.list[index], seed, index, net->parameters.values);
}

Shape net_input_shape(const Net *net) {
    return net->layers[-1].shape;
}

Shape net_output_shape(const Net *net) {
    return net->layers[net->count - 1].shape;
}

bool net_has_loss(const Net *net) {
    return net->layers[net->count - 1].type->is_loss;
}
