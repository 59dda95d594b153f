/* The inside of a Net, shared by the files that build, fuse, plan and run it. */
#pragma once

#include "layers/layer.h"
#include "net/arena.h"
#include "net/net.h"

typedef struct Node Node;

/* A layer in a plan, with whatever was fused into it. Its result is called its value. */
struct Node {
    const Layer *layer;
    Node *holder; /* whose value is this layer's output: its own, unless it was fused away */

    /* What follows the layer's own work, in this order after its bias or batch norm. */
    Node *residual;
    Activation activation;
    const Window *pool;
    Shape shape; /* of the value */

    int readers;
    bool learns;         /* some parameter of its own has a rate */
    bool wants_gradient; /* it learns, or something before it does */
    int contributions;   /* to its value's gradient */

    Buffer prepared, norm;
    /* Each step sets these again. */
    Buffer raw;    /* the layer's own result */
    Buffer stored; /* the value, or what a Source needs to give it */
    Buffer saved, choices, gradient, gradient_sums;
    int contributions_left;
    double forward_seconds, backward_seconds;
};

struct Net {
    const Config *config;
    Device *device;
    Layer *layers; /* layers[-1] stands for the input, and so does nodes[-1] */
    Node *nodes;
    int count;
    ParameterList declared;
    Parameters parameters;
    Pages values, gradients;

    bool training, unfused, timing;
    Arena arena;
    Buffer targets, losses, output, workspace;
};

/* Sets up every layer for this batch and mode. */
bool set_up_layers(Net *net, bool training, int batch, Error *error);

/* Makes the nodes of a plan from the layers. */
void fuse_layers(Net *net);

/* Works out what a plan for prediction keeps: packed weights and folded norms. */
void prepare_nodes(Net *net);

static inline Node *input_node(const Net *net, const Node *node, int index) {
    return net->nodes[node->layer->inputs[index]->index].holder;
}

static inline bool node_runs(const Node *node) {
    return node->holder == node && node->layer->type;
}

static inline size_t tensor_bytes(Shape shape) {
    return (size_t)shape_count(shape) * sizeof(float);
}
