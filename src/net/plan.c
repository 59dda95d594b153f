/* Plans a net for a mode and a batch: shapes, fusion, then memory. */
#include "base/numbers.h"
#include "net/finish.h"

static void add_lasting_buffers(Net *net) {
    Arena *arena = &net->arena;
    Shape output = net_output_shape(net);
    net->nodes[-1].stored = arena_lasting(arena, tensor_bytes(net_input_shape(net)));
    net->output = arena_lasting(arena, tensor_bytes(output));
    net->targets = arena_lasting(arena, net_has_loss(net) ? tensor_bytes(output) : 0);
    net->losses = arena_lasting(arena, (size_t)shape_batch(output) * sizeof(float));
    /* One workspace for all layers stays warm in the caches. */
    size_t workspace = 0;
    for (Node *node = net->nodes; node < net->nodes + net->count; node++) {
        workspace = MAX(workspace, node->layer->workspace_bytes);
        node->prepared = arena_lasting(arena, node->layer->prepared_bytes);
        node->norm = arena_lasting(arena, finish_norm_bytes(node->layer));
    }
    net->workspace = arena_lasting(arena, workspace);
}

static bool lay_out(Net *net, NetMode mode, int batch, size_t *bytes, Error *error) {
    if (mode == NET_TRAIN && !net_has_loss(net))
        return FAIL_AT(error, net->layers[net->count - 1].section->place,
                       "the last layer is not a loss, so there is nothing to train for; add [softmax]");
    if (!set_up_layers(net, mode == NET_TRAIN, batch, error))
        return false;
    fuse_layers(net);
    arena_rehearse(&net->arena);
    add_lasting_buffers(net);
    net_forward(net, &(Pass){0});
    if (mode == NET_TRAIN)
        net_backward(net, &(Pass){0});
    *bytes = arena_place(&net->arena);
    return true;
}

bool net_measure(Net *net, NetMode mode, int batch, size_t *bytes, Error *error) {
    if (!lay_out(net, mode, batch, bytes, error))
        return false;
    *bytes += (size_t)net->parameters.floats * sizeof(float) * (mode == NET_TRAIN ? 2 : 1);
    return true;
}

bool net_plan(Net *net, NetMode mode, int batch, Error *error) {
    size_t bytes;
    if (!lay_out(net, mode, batch, &bytes, error))
        return false;
    if (!pages_reserve(&net->arena.pages, bytes, "the layers' results", error))
        return FAIL(error, "%s; use a smaller batch, or more subdivisions", error->message);
    if (mode == NET_PREDICT) {
        prepare_nodes(net);
        return true;
    }
    bool reserved = pages_reserve(&net->gradients, (size_t)net->parameters.floats * sizeof(float),
                                  "the gradients", error);
    net->parameters.gradients = net->gradients.data;
    return reserved;
}

float *net_input(Net *net) {
    return arena_address(&net->arena, net->nodes[-1].stored);
}

float *net_targets(Net *net) {
    return arena_address(&net->arena, net->targets);
}

const float *net_output(const Net *net) {
    return arena_address(&net->arena, net->output);
}

const float *net_losses(const Net *net) {
    return arena_address(&net->arena, net->losses);
}
