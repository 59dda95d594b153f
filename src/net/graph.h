/* The inside of a Net, shared by the files that build, fuse, plan and run it. */
#pragma once

#include "layers/list.h"
#include "net/arena.h"
#include "net/net.h"

typedef struct Node Node;

typedef struct {
    const Layer *layer;
    const Layer *loss; /* the layer itself or its last part, if that is a loss */
    Buffer gradient, targets, losses;
} Output;

/* A result in compressed form. */
typedef struct {
    Buffer code;
    bool is_wanted; /* by backward */
} Stash;

/* A buffer that is shipped. */
typedef struct {
    Buffer buffer, staging;
    size_t bytes, offset; /* among the twins */
    unsigned cargo;
} Parcel;

typedef struct {
    bool lssc;
} PlanSettings;

/* A layer in a plan, with whatever was fused into it. Its result is called its value. */
struct Node {
    const Layer *layer;
    Node *holder; /* whose value is this layer's output: its own, unless it was fused away */

    /* What follows the layer's own work, in this order after its bias or batch norm. */
    Node *residual;
    Activation activation;
    const Window *pool;
    Shape shape;      /* of the value */
    ElementType type; /* of its raw result, its value and its gradient, as they are stored */

    const Output *loss;  /* if it is one */
    bool streams_inputs; /* it reads, and writes its inputs' gradients, through any Source and Sink */
    int readers;
    bool learns;         /* some parameter of its own has a rate */
    bool wants_gradient; /* it learns, or something before it does */
    int contributions;   /* to its value's gradient */

    Buffer prepared, table, norm;
    Buffer kept, kept_gradient; /* where the net's user finds the value and its gradient */
    /* Each step sets these again. */
    Buffer raw;     /* the layer's own result */
    Buffer stored;  /* the value, or what a Source needs to give it */
    Buffer operand; /* the value, for layers that take operands */
    Buffer saved, choices, gradient, gradient_sums;
    int contributions_left;
    bool is_stashed;
    Stash raw_stash, stored_stash; /* only the second if the two are one buffer */
    double forward_seconds, backward_seconds;
};

struct Net {
    const Config *config;
    Device *device;
    Layer *layers; /* the cfg's; layers[-1] stands for the input */
    int count;
    LayerList list;
    Node *nodes; /* one for each layer in the list */
    int *inputs; /* indices of layers */
    Output *outputs;
    int input_count, output_count;

    Parameters parameters;
    ParameterData *parameter_data;
    Mirror values, gradients;

    PlanSettings settings;
    NetMode mode;
    bool training, unfused, timing;
    Arena arena;
    Buffer workspace;
    Buffer keys; /* one for each node, if any is random */
    Parcel *parcels;
    int parcel_count;
    Pages twins;
    int moves;                /* of the arena or the twins */
    Recording predictions[2]; /* without and with targets */
};

/* Sets up every layer for this batch and mode. */
bool set_up_layers(Net *net, NetMode mode, int batch, Error *error);

/* Lists the inputs and outputs of the layers as they are set up. */
bool find_ports(Net *net, Error *error);

/* Makes the nodes of a plan from the layers. */
void fuse_layers(Net *net);

void forget_recordings(Net *net);

/* Works out what a plan keeps: tables and, for prediction, packed weights and folded norms. */
void prepare_nodes(Net *net);

static inline Node *nodes_end(const Net *net) {
    return net->nodes + net->list.count;
}

static inline Node *holder_of(const Net *net, const Layer *layer) {
    return net->nodes[layer->position].holder;
}

static inline Node *input_node(const Net *net, const Node *node, int index) {
    return holder_of(net, node->layer->inputs[index]);
}

static inline bool is_input(const Node *node) {
    return node->layer->type == &input_layer;
}

/* A loss has work to do even if it only passes its input on. */
static inline bool node_runs(const Node *node) {
    return node->loss || (node->holder == node && !is_input(node));
}

static inline bool streams_output(const Net *net, const Node *node) {
    return node->layer->streams && !net->unfused;
}

static inline bool shares_parameters(const Net *net, const Layer *layer) {
    return layer->parameter_count > 0 && net->parameters.list[layer->first_parameter].is_shared;
}

static inline bool gives_gradient(const Net *net, const Node *node, int input) {
    return !node->layer->constant_inputs[input] && input_node(net, node, input)->wants_gradient;
}

static inline bool takes_given_gradient(const Net *net, const Output *output) {
    return net->mode == NET_GRADIENTS && !output->loss && holder_of(net, output->layer)->wants_gradient;
}

static inline size_t typed_bytes(Shape shape, ElementType type) {
    return (size_t)shape_count(shape) * element_bytes(type);
}

static inline size_t tensor_bytes(Shape shape) {
    return typed_bytes(shape, TYPE_F32);
}
