/* What each layer is and costs. */
#include "net/graph.h"

int net_layer_count(const Net *net) {
    return net->count;
}

void net_start_timing(Net *net) {
    net->timing = true;
    for (Node *node = net->nodes; node < net->nodes + net->count; node++)
        node->forward_seconds = node->backward_seconds = 0;
}

LayerReport net_layer_report(const Net *net, int index) {
    const Node *node = &net->nodes[index];
    const Layer *layer = node->layer;
    LayerReport report = {
        .type = layer->type->name,
        .name = layer->name,
        .output = layer->shape,
        .forward_flops = layer->flops,
        .fused = !node_runs(node),
        .forward_seconds = node->forward_seconds,
        .backward_seconds = node->backward_seconds,
    };
    for (int own = 0; own < layer->parameter_count; own++) {
        const Parameter *parameter = &net->parameters.list[layer->first_parameter + own];
        report.parameters += parameter->role == PARAMETER_STATISTIC ? 0 : parameter->count;
    }
    if (report.fused)
        return report;
    double weights = (double)report.parameters * sizeof(float);
    report.forward_bytes = weights + (double)tensor_bytes(layer->shape);
    double written = node->learns ? weights : 0;
    int gradients = node->learns;
    for (int input = 0; input < layer->input_count; input++) {
        double bytes = (double)tensor_bytes(layer->inputs[input]->shape);
        bool wanted = input_node(net, node, input)->wants_gradient;
        report.forward_bytes += bytes;
        written += wanted ? bytes : 0;
        gradients += wanted && input == 0;
    }
    if (node->wants_gradient) {
        report.backward_flops = layer->flops * gradients;
        report.backward_bytes = report.forward_bytes + written;
    }
    return report;
}
