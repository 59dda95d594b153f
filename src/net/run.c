/* The forward and backward passes. */
#include "base/clock.h"
#include "base/random.h"
#include "net/finish.h"
#include "net/operands.h"
#include "net/shipping.h"
#include "net/stash.h"

/* A failure is kept, and told by the wait of whoever uses the results. */
static void wait_for_device(const Net *net) {
    Error told_later;
    device_wait(net->device, &told_later);
}

static double now(const Net *net) {
    if (!net->timing)
        return 0;
    wait_for_device(net);
    return clock_seconds();
}

static bool accumulates(const Net *net, const Node *node, const Pass *pass) {
    return pass->accumulate || shares_parameters(net, node->layer);
}

static Call call_for(Net *net, const Node *node, const Pass *pass) {
    const Layer *layer = node->layer;
    Arena *arena = &net->arena;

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
        .may_lag = may_lag(net, node),
    };
    if (layer->type->is_random && !arena->rehearsing)
        call.random_key = (const uint64_t *)arena_address(arena, net->keys) + layer->position;
    if (call.may_lag)
        arena_hold(arena, node->saved);
    if (node->loss && pass->scored) {
        call.targets = arena_use(arena, node->loss->targets);
        call.losses = arena_use(arena, node->loss->losses);
        call.loss_scale = pass->loss_scale * node->loss->layer->common.loss_weight;
    }
    return call;
}

static Source input_source(Net *net, const Node *node, Node *input) {
    if (node->layer->takes_operands)
        return input_operand(net, node, input);
    Source source = value_source(net, input);
    return node->streams_inputs ? source : made_bare(net, source, input->shape, TYPE_F32);
}

static void gather_inputs(Net *net, const Node *node, Call *call) {
    for (int index = 0; index < node->layer->input_count; index++) {
        call->inputs[index] = input_source(net, node, input_node(net, node, index));
        call->inputs[index].channels = shape_channels(node->layer->inputs[index]->shape);
    }
}

static void prepare_weights(Net *net) {
    for (Node *node = net->nodes; !net->arena.rehearsing && node < nodes_end(net); node++)
        if (node->prepared) {
            Call call = call_for(net, node, &(Pass){});
            node->layer->type->prepare(node->layer, &call);
        }
}

void prepare_nodes(Net *net) {
    for (int index = 0; index < net->parameters.count; index++)
        net->parameter_data[index] =
            (ParameterData){values_of(net, index), net->training ? gradient_of(net, index) : nullptr};
    for (Node *node = net->nodes; node < nodes_end(net); node++)
        if (node->table)
            node->layer->type->fill_table(node->layer, host_address(net, node->table));
    net_send(net, CARGO_TABLES);
    if (net->training)
        return;
    net_send(net, CARGO_VALUES);
    prepare_weights(net);
    for (Node *node = net->nodes; node < nodes_end(net); node++)
        finish_prepare(net, node);
}

void net_draw_keys(Net *net, const Pass *pass) {
    uint64_t *keys = host_address(net, net->keys);
    for (uint64_t position = 1; keys && position < (uint64_t)net->list.count; position++)
        keys[position] =
            random_stream(pass->seed + (position - 1) * 0x100000001U, RANDOM_DROPOUT, pass->index).state;
}

/* Takes what a layer wrote bare through the Sink that it could not. */
static void finish_bare(Net *net, Sink written, Sink sink, Shape shape) {
    if (!sink_is_bare(&sink) || sink.type != written.type)
        run_transfer(net, bare_source(written.data, sink.channels, written.type), sink, shape);
}

static void forward_node(Net *net, Node *node, const Pass *pass) {
    const Layer *layer = node->layer;
    node->saved = arena_new(&net->arena, layer->saved_bytes);
    Call call = call_for(net, node, pass);
    gather_inputs(net, node, &call);
    Sink sink = layer->is_identity ? (Sink){} : finish_sink(net, node);
    call.output = streams_output(net, node) ? sink : bare_sink(sink.data, sink.channels, sink.type);
    if (!net->arena.rehearsing)
        layer->forward(layer, &call);
    if (!streams_output(net, node))
        finish_bare(net, call.output, sink, layer->shape);
    finish_forward(net, node, &sink);
}

void net_queue_forward(Net *net, const Pass *pass) {
    arena_start_step(&net->arena);
    net_send(net, CARGO_KEYS);
    if (net->training)
        prepare_weights(net);
    for (Node *node = net->nodes; node < nodes_end(net); node++) {
        node->operand = NO_BUFFER;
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
static Sink sink_before(Net *net, const Node *node, const Sink *sink, Shape shape) {
    Arena *arena = &net->arena;
    ElementType type = node->layer->takes_operands ? sink->type : TYPE_F32;
    bool apart = sink->addend || type != sink->type;
    return bare_sink(apart ? arena_use(arena, arena_new(arena, typed_bytes(shape, type))) : sink->data,
                     shape_channels(shape), type);
}

static Source gradient_source(Net *net, const Node *node, Source gradient) {
    if (node->layer->takes_operands)
        return gradient_operand(net, node, gradient);
    return streams_output(net, node) || !gradient.data
               ? gradient
               : made_bare(net, gradient, node->layer->shape, TYPE_F32);
}

static void backward_layer(Net *net, Node *node, const Pass *pass, Source gradient) {
    const Layer *layer = node->layer;
    Call call = call_for(net, node, pass);
    call.output_gradient = gradient_source(net, node, gradient);
    if (layer->backward_needs_inputs)
        gather_inputs(net, node, &call);
    if (layer->backward_needs_output)
        call.output = plain_sink(arena_use(&net->arena, node->raw), shape_channels(layer->shape));

    Sink sinks[MAX_INPUTS];
    int count = layer->input_count;
    for (int index = 0; index < count; index++) {
        bool wanted = gives_gradient(net, node, index);
        sinks[index] = wanted ? gradient_sink(net, input_node(net, node, index)) : (Sink){};
        call.input_gradients[index] =
            node->streams_inputs ? sinks[index]
                                 : sink_before(net, node, &sinks[index], layer->inputs[index]->shape);
    }
    if (!net->arena.rehearsing)
        layer->backward(layer, &call);
    for (int index = 0; index < count && !node->streams_inputs; index++)
        finish_bare(net, call.input_gradients[index], sinks[index], input_node(net, node, index)->shape);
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
            pass_gradient(net, holder_of(net, output->layer), output->gradient, TYPE_F32, false);
}

void net_queue_backward(Net *net, const Pass *pass) {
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

void net_replay(Net *net, Recording *recording, QueueWork *queue, void *context) {
    if (net->timing)
        queue(context);
    else
        device_replay(net->device, recording, queue, context);
}

void forget_recordings(Net *net) {
    for (int index = 0; index < COUNT_OF(net->predictions); index++)
        device_forget(net->device, &net->predictions[index]);
}

typedef struct {
    Net *net;
    const Pass *pass;
} Forward;

static void queue_whole_forward(void *context) {
    const Forward *forward = context;
    net_queue_forward(forward->net, forward->pass);
    net_fetch(forward->net, CARGO_RESULTS | CARGO_LOSSES);
}

void net_forward(Net *net, const Pass *pass) {
    Forward forward = {net, pass};
    net_draw_keys(net, pass);
    net_send(net, CARGO_BATCH);
    if (net->training) {
        net_send(net, CARGO_VALUES);
        queue_whole_forward(&forward);
        net_fetch(net, CARGO_VALUES);
    } else {
        net_replay(net, &net->predictions[pass->scored], queue_whole_forward, &forward);
    }
    wait_for_device(net);
}

void net_backward(Net *net, const Pass *pass) {
    net_send(net, CARGO_BATCH | CARGO_GRADIENTS);
    net_queue_backward(net, pass);
    net_fetch(net, CARGO_RESULTS | CARGO_GRADIENTS);
    wait_for_device(net);
}

bool net_wait(Net *net, Error *error) {
    return device_wait(net->device, error);
}
