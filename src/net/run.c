/* The forward and backward passes. */
#include "base/clock.h"
#include "base/random.h"
#include "net/finish.h"

static bool streams(const Net *net, const Node *node) {
    return node->layer->streams && !net->unfused;
}

static double now(const Net *net) {
    return net->timing ? clock_seconds() : 0;
}

static Call call_for(Net *net, const Node *node, const Pass *pass) {
    const Layer *layer = node->layer;
    Arena *arena = &net->arena;
    Call call = {
        .device = net->device,
        .backend = net->device->backend,
        .training = net->training,
        .accumulate = pass->accumulate,
        .saved = arena_use(arena, node->saved),
        .workspace = arena_use(arena, net->workspace),
        .prepared = arena_use(arena, node->prepared),
        .random_key =
            random_stream(pass->seed + (uint64_t)layer->index * 0x100000001U, RANDOM_DROPOUT, pass->index)
                .state,
    };
    if (layer->parameter_count > 0) {
        call.weights = values_of(net, layer->first_parameter);
        call.weight_gradient = net->training ? gradient_of(net, layer->first_parameter) : NULL;
    }
    if (layer->index == net->count - 1 && pass->scored) {
        call.targets = arena_use(arena, net->targets);
        call.losses = arena_use(arena, net->losses);
        call.loss_scale = pass->loss_scale;
    }
    return call;
}

static void gather_inputs(Net *net, const Node *node, Call *call) {
    for (int index = 0; index < node->layer->input_count; index++) {
        Node *input = input_node(net, node, index);
        Source source = value_source(net, input);
        call->inputs[index] = streams(net, node) ? source : made_plain(net, source, input->shape);
    }
}

void prepare_nodes(Net *net) {
    for (Node *node = net->nodes; node < net->nodes + net->count; node++) {
        if (node->prepared) {
            Call call = call_for(net, node, &(Pass){0});
            node->layer->type->prepare(node->layer, &call);
        }
        finish_prepare(net, node);
    }
}

static void forward_node(Net *net, Node *node, const Pass *pass) {
    const Layer *layer = node->layer;
    node->saved = arena_new(&net->arena, layer->saved_bytes);
    Call call = call_for(net, node, pass);
    gather_inputs(net, node, &call);
    Sink sink = finish_sink(net, node);
    call.output = streams(net, node) ? sink : plain_sink(sink.data, sink.channels);
    if (!net->arena.rehearsing)
        layer->type->forward(layer, &call);
    if (!streams(net, node) && !sink_is_plain(&sink))
        run_transfer(net, plain_source(sink.data, sink.channels), sink, layer->shape);
    finish_forward(net, node, &sink);
    node->contributions_left = node->contributions;
}

void net_forward(Net *net, const Pass *pass) {
    arena_start_step(&net->arena);
    for (Node *node = net->nodes; node < net->nodes + net->count; node++) {
        if (!node_runs(node))
            continue;
        double start = now(net);
        arena_next_moment(&net->arena);
        forward_node(net, node, pass);
        node->forward_seconds += now(net) - start;
    }
    Node *last = net->nodes[net->count - 1].holder;
    run_transfer(net, value_source(net, last),
                 plain_sink(arena_use(&net->arena, net->output), shape_channels(last->shape)), last->shape);
}

static void backward_layer(Net *net, Node *node, const Pass *pass, Source gradient) {
    const Layer *layer = node->layer;
    Arena *arena = &net->arena;
    Call call = call_for(net, node, pass);
    call.output_gradient =
        streams(net, node) || !gradient.data ? gradient : made_plain(net, gradient, layer->shape);
    if (layer->type->backward_needs_inputs)
        gather_inputs(net, node, &call);
    if (layer->type->backward_needs_output)
        call.output = plain_sink(arena_use(arena, node->raw), shape_channels(layer->shape));

    Sink sinks[MAX_INPUTS];
    for (int index = 0; index < layer->input_count; index++) {
        Node *input = input_node(net, node, index);
        call.input_gradients[index] = sinks[index] = gradient_sink(net, input);
        /* A layer that does not stream writes the bare gradient, beside the sum so far if there is one. */
        if (!streams(net, node))
            call.input_gradients[index] = plain_sink(
                sinks[index].addend ? arena_use(arena, arena_new(arena, tensor_bytes(input->shape)))
                                    : sinks[index].data,
                sinks[index].channels);
    }
    if (!arena->rehearsing)
        layer->type->backward(layer, &call);
    for (int index = 0; index < layer->input_count && !streams(net, node); index++)
        if (!sink_is_plain(&sinks[index]))
            run_transfer(net, plain_source(call.input_gradients[index].data, sinks[index].channels),
                         sinks[index], input_node(net, node, index)->shape);
}

static bool layer_has_work(const Net *net, const Node *node) {
    const Layer *layer = node->layer;
    bool wanted = layer->parameter_count > 0 && net->parameters.list[layer->first_parameter].rate != 0;
    for (int index = 0; index < layer->input_count; index++)
        wanted |= input_node(net, node, index)->wants_gradient;
    return wanted;
}

void net_backward(Net *net, const Pass *pass) {
    Pass scored = *pass;
    scored.scored = true;
    for (Node *node = net->nodes + net->count - 1; node >= net->nodes; node--) {
        if (!node->wants_gradient)
            continue;
        double start = now(net);
        arena_next_moment(&net->arena);
        Source gradient = finish_backward(net, node, pass->accumulate);
        if (layer_has_work(net, node))
            backward_layer(net, node, &scored, gradient);
        finish_pass_to_residual(net, node);
        node->backward_seconds += now(net) - start;
    }
}
