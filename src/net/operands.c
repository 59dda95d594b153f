#include "net/operands.h"

#include "net/finish.h"

/* As under PyTorch's autocast: products are narrow, and so is what is made from narrow values alone. */
static bool can_be_narrow(const Net *net, const Node *node) {
    const Layer *layer = node->layer;
    if (!node_runs(node) || node->kept || node->is_stashed || layer->backward_needs_output ||
        (node->residual && node->residual->type == TYPE_F32))
        return false;
    if (layer->takes_operands)
        return true;
    bool narrow = streams_output(net, node) && layer->input_count > 0 && !layer->no_gradient;
    for (int index = 0; index < layer->input_count; index++)
        narrow &= input_node(net, node, index)->type != TYPE_F32;
    return narrow;
}

void choose_types(Net *net) {
    for (Node *node = net->nodes; net->device->accelerator && node < nodes_end(net); node++)
        node->type = can_be_narrow(net, node) ? net->device->precision : TYPE_F32;
}

bool may_lag(const Net *net, const Node *node) {
    return node->layer->takes_operands && net->training && node->learns && !net->settings.lssc &&
           !shares_parameters(net, node->layer);
}

static bool is_operand(const Net *net, const Source *source) {
    return source_is_bare(source) && source->type == net->device->precision;
}

static Source operand_in(Net *net, const Node *node, Buffer buffer, int channels) {
    if (may_lag(net, node))
        arena_hold(&net->arena, buffer);
    return bare_source(arena_use(&net->arena, buffer), channels, net->device->precision);
}

Source input_operand(Net *net, const Node *node, Node *input) {
    if (!input->operand) {
        Source value = value_source(net, input);
        input->operand = is_operand(net, &value)
                             ? input->stored
                             : finished_copy(net, value, input->shape, net->device->precision);
    }
    return operand_in(net, node, input->operand, shape_channels(input->shape));
}

/* A residual takes over the gradient and changes it, perhaps while this layer is still reading. */
Source gradient_operand(Net *net, const Node *node, Source gradient) {
    Buffer buffer = is_operand(net, &gradient) && !node->residual
                        ? node->gradient
                        : finished_copy(net, gradient, node->layer->shape, net->device->precision);
    return operand_in(net, node, buffer, gradient.channels);
}
