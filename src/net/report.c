/* What each layer is and costs. */
#include "net/graph.h"

int net_layer_count(const Net *net) {
    return net->count;
}

void net_start_timing(Net *net) {
    net->timing = true;
    for (Node *node = net->nodes; node < nodes_end(net); node++)
        node->forward_seconds = node->backward_seconds = 0;
}

static void add_node(const Net *net, const Node *node, LayerReport *report) {
    const Layer *layer = node->layer;
    int64_t parameters = 0;
    for (int own = 0; own < layer->parameter_count; own++) {
        const Parameter *parameter = &net->parameters.list[layer->first_parameter + own];
        parameters += parameter->role == PARAMETER_STATISTIC ? 0 : parameter->count;
    }
    report->parameters += layer->borrows ? 0 : parameters;
    report->forward_flops += layer->flops;
    report->forward_seconds += node->forward_seconds;
    report->backward_seconds += node->backward_seconds;
    if (!node_runs(node))
        return;
    report->fused = false;
    double weights = (double)parameters * sizeof(float);
    double forward_bytes = weights + (double)tensor_bytes(layer->shape);
    double written = node->learns ? weights : 0;
    int gradients = node->learns;
    for (int input = 0; input < layer->input_count; input++) {
        double bytes = (double)tensor_bytes(layer->inputs[input]->shape);
        bool wanted = gives_gradient(net, node, input);
        forward_bytes += bytes;
        written += wanted ? bytes : 0;
        gradients += wanted && input == 0;
    }
    report->forward_bytes += forward_bytes;
    if (node->wants_gradient) {
        report->backward_flops += layer->flops * gradients;
        report->backward_bytes += forward_bytes + written;
    }
}

/* A layer's parts come between it and the one before. */
LayerReport net_layer_report(const Net *net, int index) {
    const Layer *layer = &net->layers[index];
    LayerReport report = {
        .type = layer->type->name,
        .name = layer->common.name,
        .output = layer->shape,
        .fused = true,
        .has_gradient = holder_of(net, layer)->wants_gradient,
    };
    for (int position = layer[-1].position + 1; position <= layer->position; position++)
        add_node(net, &net->nodes[position], &report);
    return report;
}
