#include "net/stash.h"

#include "net/finish.h"

/*
 * Layers with weights bear the error, as do batch norm and activations. Others may compare what they kept, or
 * divide by it, so they get it exactly.
 */
static bool needs_exact_input(const Node *node, int index) {
    const Layer *layer = node->layer;
    return node->wants_gradient && layer->backward_needs_inputs &&
           (layer->own_parameter_count == 0 || layer->constant_inputs[index]);
}

void stash_choose(Net *net) {
    if (!net->settings.lssc || !net->training)
        return;
    for (Node *node = net->nodes; node < nodes_end(net); node++)
        node->is_stashed = node->holder == node && !node->kept && !node->layer->backward_needs_output &&
                           shape_height(node->shape) >= LSSC_SIDE && shape_width(node->shape) >= LSSC_SIDE;
    for (const Node *node = net->nodes; node < nodes_end(net); node++)
        for (int index = 0; index < node->layer->input_count; index++)
            if (needs_exact_input(node, index))
                input_node(net, node, index)->is_stashed = false;
}

/* The rehearsal has found out whether backward asks for it. */
static void compress(Net *net, Buffer result, Shape shape, Stash *stash) {
    stash->code = arena_new(&net->arena, lssc_bytes(shape));
    if (stash->is_wanted)
        LAUNCH(net, compress,
               &(Lssc){shape, arena_use(&net->arena, result), arena_use(&net->arena, stash->code)});
}

void stash_results(Net *net, Node *node) {
    if (!node->is_stashed)
        return;
    compress(net, node->stored, node->shape, &node->stored_stash);
    if (node->raw != node->stored)
        compress(net, node->raw, node->layer->shape, &node->raw_stash);
}

void stash_drop_results(Node *node) {
    if (node->is_stashed)
        node->stored = node->raw = node->operand = NO_BUFFER;
}

static float *expanded(Net *net, Buffer *result, Shape shape, Stash *stash) {
    Arena *arena = &net->arena;
    if (!*result && stash->code) {
        stash->is_wanted = true;
        *result = arena_new(arena, tensor_bytes(shape));
        LAUNCH(net, decompress, &(Lssc){shape, arena_use(arena, *result), arena_use(arena, stash->code)});
    }
    return arena_use(arena, *result);
}

float *stored_values(Net *net, Node *node) {
    return expanded(net, &node->stored, node->shape, &node->stored_stash);
}

float *raw_values(Net *net, Node *node) {
    if (node->is_stashed && !node->raw_stash.code)
        return stored_values(net, node);
    return expanded(net, &node->raw, node->layer->shape, &node->raw_stash);
}
