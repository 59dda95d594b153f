/* Plans a net for a mode and a batch: shapes, fusion, then memory. */
#include "base/numbers.h"
#include "net/finish.h"
#include "net/operands.h"
#include "net/shipping.h"
#include "net/stash.h"

static void keep_value(Net *net, Node *node, Cargo cargo) {
    if (!node->kept)
        node->kept = parcel_new(net, tensor_bytes(node->shape), cargo);
    parcel_add_cargo(net, node->kept, cargo);
}

static void add_input_buffers(Net *net, Node *input) {
    keep_value(net, input, CARGO_BATCH);
    input->stored = input->kept;
    if (input->wants_gradient)
        input->kept_gradient = parcel_new(net, tensor_bytes(input->shape), CARGO_RESULTS);
}

static void add_output_buffers(Net *net, Output *output) {
    Node *holder = holder_of(net, output->layer);
    keep_value(net, holder, CARGO_RESULTS);
    if (output->loss) {
        Shape targets = output->loss->target_shape;
        output->targets = parcel_new(net, tensor_bytes(targets), CARGO_BATCH);
        output->losses = parcel_new(net, (size_t)shape_batch(targets) * sizeof(float), CARGO_LOSSES);
    } else if (takes_given_gradient(net, output)) {
        bool is_the_inputs = holder->kept_gradient && holder->contributions == 1;
        output->gradient =
            is_the_inputs ? holder->kept_gradient : parcel_new(net, tensor_bytes(holder->shape), CARGO_BATCH);
        parcel_add_cargo(net, output->gradient, CARGO_BATCH);
    }
}

static void add_lasting_buffers(Net *net) {
    Arena *arena = &net->arena;
    for (int index = 0; index < net->input_count; index++)
        add_input_buffers(net, holder_of(net, &net->layers[net->inputs[index]]));
    for (int index = 0; index < net->output_count; index++)
        add_output_buffers(net, &net->outputs[index]);
    /* One workspace for all layers stays warm in the caches. */
    size_t workspace = 0;
    bool is_random = false;
    for (Node *node = net->nodes; node < nodes_end(net); node++) {
        workspace = MAX(workspace, node->layer->workspace_bytes);
        node->prepared = arena_lasting(arena, node->layer->prepared_bytes);
        is_random |= node_runs(node) && node->layer->type->is_random;
        node->table = parcel_new(net, node->layer->table_bytes, CARGO_TABLES);
        node->norm = arena_lasting(arena, finish_norm_bytes(node->layer));
    }
    net->workspace = arena_lasting(arena, workspace);
    net->keys = parcel_new(net, is_random ? (size_t)net->list.count * sizeof(uint64_t) : 0, CARGO_KEYS);
}

static bool check_losses(const Net *net, int batch, Error *error) {
    bool any = false;
    for (const Output *output = net->outputs; output < net->outputs + net->output_count; output++) {
        if (output->loss && shape_batch(output->loss->target_shape) != batch)
            return FAIL_AT(error, output->layer->section->place,
                           "this loss would score %d samples, of a batch of %d; keep the batch on axis 0",
                           shape_batch(output->loss->target_shape), batch);
        any |= output->loss != nullptr;
    }
    return any || FAIL_AT(error, net->layers[net->count - 1].section->place,
                          "the last layer is not a loss, so there is nothing to train for; add [softmax]");
}

static bool lay_out(Net *net, NetMode mode, int batch, size_t *bytes, Error *error) {
    if (!set_up_layers(net, mode, batch, error) || (mode == NET_TRAIN && !check_losses(net, batch, error)))
        return false;
    fuse_layers(net);
    forget_recordings(net);
    net->parcel_count = 0;
    arena_rehearse(&net->arena);
    add_lasting_buffers(net);
    stash_choose(net);
    choose_types(net);
    net_queue_forward(net, &(Pass){});
    if (net->training)
        net_queue_backward(net, &(Pass){});
    *bytes = arena_place(&net->arena);
    return true;
}

bool net_measure(Net *net, NetMode mode, int batch, size_t *bytes, Error *error) {
    if (!lay_out(net, mode, batch, bytes, error))
        return false;
    *bytes += (size_t)net->parameters.floats * sizeof(float) * (net->training ? 2 : 1);
    return true;
}

bool net_plan(Net *net, NetMode mode, int batch, Error *error) {
    size_t bytes;
    if (!lay_out(net, mode, batch, &bytes, error))
        return false;
    size_t held = net->arena.pages.bytes + net->twins.bytes;
    if (!arena_reserve(&net->arena, bytes, error) || !parcels_reserve(net, error))
        return batch > 1 && FAIL(error, "%s; use a smaller batch, or more subdivisions", error->message);
    net->moves += net->arena.keeps_apart || net->arena.pages.bytes + net->twins.bytes != held;
    size_t gradient_bytes = (size_t)net->parameters.floats * sizeof(float);
    if (net->training &&
        !mirror_reserve(net->device, &net->gradients, MEMORY_HOST, gradient_bytes, "the gradients", error))
        return false;
    net->parameters.gradients = net->gradients.host.data;
    net->parameters.device_gradients = net->gradients.device.data;
    prepare_nodes(net);
    return net_wait(net, error);
}

int net_memory_moves(const Net *net) {
    return net->moves;
}

void net_keep_buffers_apart(Net *net) {
    net->arena.keeps_apart = true;
}
