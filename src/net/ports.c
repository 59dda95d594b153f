/* A net's inputs and outputs. */
#include "layers/sources/input.h"
#include "net/shipping.h"

#include <stdlib.h>

/* Sugar that adds nothing to its last part is the same as that part. */
static bool is_its_last_part(const Layer *layer) {
    return layer->is_expanded && layer->is_identity && layer->inputs[0]->whole == layer;
}

/* By position. The caller frees it. */
static bool *find_read_layers(const LayerList *list) {
    bool *read = allocate((size_t)list->count, sizeof *read);
    for (int position = list->count - 1; position >= 0; position--) {
        const Layer *layer = list->order[position];
        for (int index = 0; index < layer->input_count; index++)
            read[layer->inputs[index]->position] |= !is_its_last_part(layer) || read[position];
    }
    return read;
}

static bool refuse_loss_keys(const Layer *layer, bool is_one_if_unread, Error *error) {
    const char *key = section_find(layer->section, "loss_weight") ? "loss_weight" : nullptr;
    for (const char *const *own = layer->type->loss_keys; own && *own; own++)
        key = section_find(layer->section, *own) ? *own : key;
    return !key ||
           FAIL_AT(error, layer_place(layer, key), "this [%s] is no loss%s, so %s means nothing; remove it",
                   layer->type->name, is_one_if_unread ? " while another layer reads it" : "", key);
}

static bool add_ports(Net *net, const Layer *layer, bool is_read, Error *error) {
    const Layer *result = layer;
    while (is_its_last_part(result))
        result = result->inputs[0];
    bool is_loss = result->is_loss && !(is_read && result->type->is_plain_if_read);
    if (is_loss && is_read && !result->is_identity)
        return FAIL_AT(
            error, layer->section->place,
            "this [%s] is a loss, which no layer can read; give the next one an input=", layer->type->name);
    if (!is_loss && !refuse_loss_keys(layer, result->is_loss, error))
        return false;
    if (layer->type == &input_layer)
        APPEND(net->inputs, net->input_count, layer->index);
    if (is_loss || layer->index == net->count - 1 || (!is_read && layer->input_count > 0))
        APPEND(net->outputs, net->output_count, (Output){layer, is_loss ? result : nullptr});
    return true;
}

bool find_ports(Net *net, Error *error) {
    net->input_count = net->output_count = 0;
    bool *read = find_read_layers(&net->list);
    bool found = true;
    for (const Layer *layer = net->layers - 1; found && layer < net->layers + net->count; layer++)
        found = add_ports(net, layer, read[layer->position], error);
    free(read);
    return found;
}

int net_input_count(const Net *net) {
    return net->input_count;
}

int net_output_count(const Net *net) {
    return net->output_count;
}

NetInput net_input_at(const Net *net, int index) {
    const Layer *layer = &net->layers[net->inputs[index]];
    const Node *node = &net->nodes[layer->position];
    return (NetInput){
        .name = layer->common.name,
        .layer = layer->index,
        .shape = layer->shape,
        .indices = ((const Input *)layer->state)->indices,
        .values = host_address(net, node->kept),
        .gradient = host_address(net, node->kept_gradient),
    };
}

NetOutput net_output_at(const Net *net, int index) {
    const Output *output = &net->outputs[index];
    const Layer *layer = output->layer;
    return (NetOutput){
        .name = layer->common.name,
        .layer = layer->index,
        .shape = layer->shape,
        .values = host_address(net, holder_of(net, layer)->kept),
        .gradient = host_address(net, output->gradient),
        .is_loss = output->loss != nullptr,
        .loss_weight = layer->common.loss_weight,
        .target_shape = output->loss ? output->loss->target_shape : (Shape){},
        .targets = host_address(net, output->targets),
        .losses = host_address(net, output->losses),
    };
}

double net_total_loss(const Net *net, int row) {
    double total = 0;
    for (const Output *output = net->outputs; output < net->outputs + net->output_count; output++) {
        const float *losses = host_address(net, output->losses);
        total += losses ? (double)output->layer->common.loss_weight * losses[row] : 0;
    }
    return total;
}

static NetOutput last_output(const Net *net) {
    return net_output_at(net, net->output_count - 1);
}

Shape net_input_shape(const Net *net) {
    return net->layers[-1].shape;
}

Shape net_output_shape(const Net *net) {
    return net->layers[net->count - 1].shape;
}

bool net_has_loss(const Net *net) {
    return net->outputs[net->output_count - 1].loss != nullptr;
}

float *net_input(Net *net) {
    return net_input_at(net, 0).values;
}

float *net_targets(Net *net) {
    return last_output(net).targets;
}

const float *net_output(const Net *net) {
    return last_output(net).values;
}

const float *net_losses(const Net *net) {
    return last_output(net).losses;
}
