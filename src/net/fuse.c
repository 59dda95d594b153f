/* Decides which layers run, what each takes over from later ones, and where gradients must flow. */
#include "net/graph.h"

static void hand_over(Net *net, Node *node, Node *holder) {
    for (Node *later = node; later < net->nodes + net->count; later++)
        if (later->holder == node)
            later->holder = holder;
    holder->readers = node->readers;
    holder->shape = node->shape;
}

/* Whether more may follow a node's own work: nothing else may need to see its value as it is. */
static bool is_open(const Node *node) {
    return node_runs(node) && node->layer->type->has_bias && node->readers == 1 && !node->pool &&
           !node->residual;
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

static void trace_gradients(Net *net) {
    Node *last = &net->nodes[net->count - 1];
    for (Node *node = net->nodes; node <= last; node++) {
        const Layer *layer = node->layer;
        for (int index = 0; index < layer->parameter_count; index++)
            node->learns |= net->parameters.list[layer->first_parameter + index].rate != 0;
        node->wants_gradient = node->learns || (node->residual && node->residual->wants_gradient);
        for (int index = 0; index < layer->input_count; index++)
            node->wants_gradient |= input_node(net, node, index)->wants_gradient;
    }
    for (Node *node = last; node >= net->nodes; node--) {
        node->wants_gradient &= node_runs(node) && (node == last || node->contributions > 0);
        for (int index = 0; node->wants_gradient && index < node->layer->input_count; index++)
            input_node(net, node, index)->contributions++;
        if (node->wants_gradient && node->residual)
            node->residual->contributions++;
    }
}

void fuse_layers(Net *net) {
    for (int index = -1; index < net->count; index++) {
        const Layer *layer = &net->layers[index];
        Node *node = &net->nodes[index];
        *node = (Node){
            .layer = layer, .holder = node, .activation = layer->finish.activation, .shape = layer->shape};
        if (layer->is_identity)
            node->holder = input_node(net, node, 0);
        for (int input = 0; input < layer->input_count && !layer->is_identity; input++)
            input_node(net, node, input)->readers++;
    }
    net->nodes[net->count - 1].holder->readers++;
    for (Node *node = net->nodes; node < net->nodes + net->count && !net->unfused; node++)
        if (node->layer->is_sum && node->layer->input_count == 2)
            fuse_sum(net, node);
        else if (node->layer->max_pool)
            fuse_pool(net, node);
    if (net->training)
        trace_gradients(net);
}

void net_disable_fusion(Net *net) {
    net->unfused = true;
}
