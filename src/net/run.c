/* The forward and backward passes. */
#include "base/clock.h"
#include "base/random.h"
#include "net/finish.h"
#include "net/stash.h"

static bool streams_output(const Net *net, const Node *node) {
    return node->layer->streams && !net->unfused;
}

static double now(const Net *net) {
    return net->timing ? clock_seconds() : 0;
}

static bool shares_parameters(const Net *net, const Layer *layer) {
    return layer->parameter_count > 0 && net->parameters.list[layer->first_parameter].is_shared;
}

static bool accumulates(const Net *net, const Node *node, const Pass *pass) {
    return pass->accumulate || shares_parameters(net, node->layer);
}

static Call call_for(Net *net, const Node *node, const Pass *pass) {
    const Layer *layer = node->layer;
    Arena *arena = &net->arena;
    uint64_t number = (uint64_t)layer->position - 1;
    Call call = {
        .device = net->device,
        .backend = net->device->backend,
        .training = net->training,
        .accumulate = accumulates(net, node, pass),
        .parameters = net->parameter_data + layer->first_parameter,
        .table = arena_use(arena, node->table),
        .saved = arena_use(arena, node->saved),
        .workspace = arena_use(arena, net->workspace),
        .prepared = arena_use(arena, node->prepared),
        .random_key = random_stream(pass->seed + number * 0x100000001U, RANDOM_DROPOUT, pass->index).state,
    };
    if (node->loss && pass->scored) {
        call.targets = arena_use(arena, node->loss->targets);
        call.losses = arena_use(arena, node->loss->losses);
        call.loss_scale = pass->loss_scale * node->loss->layer->common.loss_weight;
    }
    return call;
}

static void gather_inputs(Net *net, const Node *node, Call *call) {
    for (int index = 0; index < node->layer->input_count; index++) {
        Node *input = input_node(net, node, index);
        Source source = value_source(net, input);
        call->inputs[index] = node->streams_inputs ? source : made_plain(net, source, input->shape);
        call->inputs[index].channels = shape_channels(node->layer->inputs[index]->shape);
    }
}

void prepare_nodes(Net *net) {
    for (int index = 0; index < net->parameters.count; index++)
        net->parameter_data[index] =
            (ParameterData){values_of(net, index), net->training ? gradient_of(net, index) : NULL};
    for (Node *node = net->nodes; node < nodes_end(net); node++) {
        if (node->table)
            node->layer->type->fill_table(node->layer, arena_address(&net->arena, node->table));
        if (net->training)
            continue;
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
    Sink sink = layer->is_identity ? (Sink){0} : finish_sink(net, node);
    call.output = streams_output(net, node) ? sink : plain_sink(sink.data, sink.channels);
    if (!net->arena.rehearsing)
        layer->forward(layer, &call);
    if (!streams_output(net, node) && !sink_is_plain(&sink))
        run_transfer(net, plain_source(sink.data, sink.channels), sink, layer->shape);
    finish_forward(net, node, &sink);
}

void net_forward(Net *net, const Pass *pass) {
    arena_start_step(&net->arena);
    for (Node *node = net->nodes; node < nodes_end(net); node++) {
        if (!node_runs(node))
            continue;
        double start = now(net);
        arena_next_moment(&net->arena);
        forward_node(net, node, pass);
        finish_output(net, node);
        stash_results(net, node);
        node->forward_seconds += now(net) - start;
    }
}

/* A layer that does not stream writes the bare gradient, beside the sum so far if there is one. */
static Sink bare_sink(Net *net, const Sink *sink, Shape shape) {
    Arena *arena = &net->arena;
    return plain_sink(sink->addend ? arena_use(arena, arena_new(arena, tensor_bytes(shape))) : sink->data,
                      shape_channels(shape));
}

static void backward_layer(Net *net, Node *node, const Pass *pass, Source gradient) {
    const Layer *layer = node->layer;
    Call call = call_for(net, node, pass);
    call.output_gradient =
        streams_output(net, node) || !gradient.data ? gradient : made_plain(net, gradient, layer->shape);
    if (layer->backward_needs_inputs)
        gather_inputs(net, node, &call);
    if (layer->backward_needs_output)
        call.output = plain_sink(arena_use(&net->arena, node->raw), shape_channels(layer->shape));

    Sink sinks[MAX_INPUTS];
    int count = layer->input_count;
    for (int index = 0; index < count; index++) {
        bool wanted = gives_gradient(net, node, index);
        sinks[index] = wanted ? gradient_sink(net, input_node(net, node, index)) : (Sink){0};
        call.input_gradients[index] =
            node->streams_inputs ? sinks[index] : bare_sink(net, &sinks[index], layer->inputs[index]->shape);
    }
    if (!net->arena.rehearsing)
        layer->backward(layer, &call);
    for (int index = 0; index < count && !node->streams_inputs; index++)
        if (!sink_is_plain(&sinks[index]))
            run_transfer(net, plain_source(call.input_gradients[index].data, sinks[index].channels),
                         sinks[index], input_node(net, node, index)->shape);
}

static bool layer_has_work(const Net *net, const Node *node) {
    const Layer *layer = node->layer;
    bool wanted = false;
    for (int index = 0; index < layer->own_parameter_count; index++)
        wanted |= net->parameters.list[layer->first_parameter + index].rate != 0;
    for (int index = 0; index < layer->input_count; index++)
        wanted |= gives_gradient(net, node, index);
    return wanted;
}

static void clear_gradients(Net *net, const Layer *layer) {
    for (int index = layer->first_parameter; index < layer->first_parameter + layer->parameter_count; index++)
        if (gradient_of(net, index))
            LAUNCH(net, clear,
                   &(Clear){gradient_of(net, index), tensor_bytes(net->parameters.list[index].shape)});
}

/* Shared gradients are only added to, and one that no loss reaches may hold what the optimizer left there. */
static void start_backward(Net *net, const Pass *pass) {
    arena_next_moment(&net->arena);
    for (Node *node = net->nodes; node < nodes_end(net); node++) {
        node->contributions_left = node->contributions;
        stash_drop_results(node);
        if (!pass->accumulate && (shares_parameters(net, node->layer) || !node->wants_gradient))
            clear_gradients(net, node->layer);
    }
    for (const Output *output = net->outputs; output < net->outputs + net->output_count; output++)
        if (output->gradient)
            pass_gradient(net, holder_of(net, output->layer), output->gradient, false);
}

void net_backward(Net *net, const Pass *pass) {
    Pass scored = *pass;
    scored.scored = true;
    start_backward(net, pass);
    for (Node *node = nodes_end(net) - 1; node > net->nodes; node--) {
        if (!node->wants_gradient || !node_runs(node))
            continue;
        double start = now(net);
        arena_next_moment(&net->arena);
        Source gradient = finish_backward(net, node, accumulates(net, node, pass));
        if (layer_has_work(net, node))
            backward_layer(net, node, &scored, gradient);
        finish_pass_to_residual(net, node);
        node->backward_seconds += now(net) - start;
    }
}
