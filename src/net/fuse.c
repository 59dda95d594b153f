/* Decides which layers run, what each takes over from later ones, and where gradients must flow. */
#include "net/graph.h"

#include <stdlib.h>

static void hand_over(Net *net, Node *node, Node *holder) {
    for (Node *later = node; later < nodes_end(net); later++)
        if (later->holder == node)
            later->holder = holder;
    holder->readers = node->readers;
    holder->shape = node->shape;
}

/* Whether more may follow a node's own work: nothing else may need to see its value as it is. */
static bool is_open(const Node *node) {
    return node_runs(node) && node->layer->has_bias && !node->layer->backward_needs_output &&
           node->readers == 1 && !node->pool && !node->residual;
}

/*
 * Per-channel work cannot be left to a reader that sees other channels through a reshape. Nor can two of its
 * gradients go straight to one place, since the layer may write them in any order.
 */
static bool inputs_line_up(const Net *net, const Node *node) {
    for (int index = 0; index < node->layer->input_count; index++) {
        const Node *input = input_node(net, node, index);
        if (shape_channels(input->shape) != shape_channels(node->layer->inputs[index]->shape))
            return false;
        for (int earlier = 0; earlier < index; earlier++)
            if (input_node(net, node, earlier) == input)
                return false;
    }
    return true;
}

/* The later of a sum's two inputs adds the earlier one as it finishes. */
static void fuse_sum(Net *net, Node *sum) {
    Node *one = input_node(net, sum, 0);
    Node *other = input_node(net, sum, 1);
    Node *host = one > other ? one : other;
    /* In training only the activated sum is kept, so the slope must follow from that. */
    bool recoverable = !net->training || activation_shapes[sum->activation] == SHAPE_HINGED;
    if (!is_open(host) || host->activation != ACTIVATION_LINEAR || !recoverable)
        return;
    host->residual = host == one ? other : one;
    host->activation = sum->activation;
    hand_over(net, sum, host);
}

/* Pooling before the norm and activation are applied leaves them, and their gradients, a smaller tensor. */
static void fuse_pool(Net *net, Node *pool) {
    Node *host = input_node(net, pool, 0);
    if (!net->training || !is_open(host) || activation_shapes[host->activation] == SHAPE_ANY)
        return;
    host->pool = pool->layer->max_pool;
    hand_over(net, pool, host);
}

static void find_dependents(Net *net) {
    for (Node *node = net->nodes; node < nodes_end(net); node++) {
        const Layer *layer = node->layer;
        for (int index = 0; index < layer->parameter_count; index++)
            node->learns |= net->parameters.list[layer->first_parameter + index].rate != 0;
        node->wants_gradient = node->learns || (node->residual && node->residual->wants_gradient) ||
                               (is_input(node) && net->mode == NET_GRADIENTS);
        for (int index = 0; index < layer->input_count; index++)
            node->wants_gradient |= gives_gradient(net, node, index);
        node->wants_gradient &= !layer->no_gradient;
    }
}

static void trace_gradients(Net *net) {
    find_dependents(net);
    for (const Output *output = net->outputs; output < net->outputs + net->output_count; output++)
        holder_of(net, output->layer)->contributions += takes_given_gradient(net, output);
    for (int position = net->list.count - 1; position >= 0; position--) {
        Node *node = &net->nodes[position];
        node->wants_gradient &= node->loss || node->contributions > 0;
        for (int index = 0; node->wants_gradient && index < node->layer->input_count; index++)
            input_node(net, node, index)->contributions += gives_gradient(net, node, index);
        if (node->wants_gradient && node->residual)
            node->residual->contributions++;
    }
}

static void make_nodes(Net *net) {
    free(net->nodes);
    net->nodes = allocate((size_t)net->list.count, sizeof(Node));
    for (int position = 0; position < net->list.count; position++) {
        const Layer *layer = net->list.order[position];
        Node *node = &net->nodes[position];
        *node = (Node){.layer = layer, .activation = layer->finish.activation, .shape = layer->shape};
        node->holder = layer->is_identity ? input_node(net, node, 0) : node;
    }
    for (const Output *output = net->outputs; output < net->outputs + net->output_count; output++) {
        holder_of(net, output->layer)->readers++;
        if (output->loss)
            net->nodes[output->loss->position].loss = output;
    }
    for (Node *node = net->nodes; node < nodes_end(net); node++)
        for (int index = 0; node_runs(node) && index < node->layer->input_count; index++)
            input_node(net, node, index)->readers++;
}

void fuse_layers(Net *net) {
    make_nodes(net);
    for (Node *node = net->nodes; node < nodes_end(net) && !net->unfused; node++) {
        const Layer *layer = node->layer;
        if (!node_runs(node) || !inputs_line_up(net, node))
            continue;
        node->streams_inputs = layer->streams;
        if (layer->is_sum && layer->input_count == 2 && !layer->has_bias)
            fuse_sum(net, node);
        else if (layer->max_pool)
            fuse_pool(net, node);
    }
    if (net->training)
        trace_gradients(net);
}

void net_disable_fusion(Net *net) {
    net->unfused = true;
}
