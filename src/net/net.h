/*
 * A layer list, ready to run:
 *
 *     net_create -> net_allocate -> net_initialize, or load values -> net_plan -> net_forward [->
 * net_backward]
 */
#pragma once

#include "compute/device.h"
#include "config/options.h"
#include "layers/parameter.h"

typedef struct Net Net;

typedef enum {
    NET_PREDICT,
    NET_TRAIN,
    NET_GRADIENTS, /* training, in which inputs get gradients, and outputs that are not losses are given them
                    */
} NetMode;

/* The [net] keys that describe the first input, and those that change how memory is planned. */
extern const Option net_options[], plan_options[];

/*
 * Builds the layers and checks their shapes, allocating nothing large. The config's automatic values must be
 * written in already, and it must outlive the net. Other keys of [net] than those are left alone.
 */
Net *net_create(const Config *config, Device *device, Error *error);
void net_destroy(Net *net);

typedef struct {
    const Parameter *list;
    int count;
    int64_t floats;   /* the length of the flat buffers */
    float *values;    /* Null before net_allocate */
    float *gradients; /* Null before the first plan for training; only parameters with a rate get one */
    float *device_values, *device_gradients; /* what kernels see of those two */
} Parameters;

const Parameters *net_parameters(const Net *net);
bool net_allocate(Net *net, Error *error);
void net_initialize(Net *net, uint64_t seed);

/*
 * Fuses layers and lays out memory for this mode and batch. Call it again to change either: that is quick,
 * and memory only grows. It moves the buffers below. A plan for prediction keeps its own packed copy of the
 * weights, so it must be made again after they change.
 */
bool net_plan(Net *net, NetMode mode, int batch, Error *error);

/* The memory that net_allocate and that plan would take, without taking it. It ends the current plan. */
bool net_measure(Net *net, NetMode mode, int batch, size_t *bytes, Error *error);

/* For later plans: run every norm, activation, sum and pool as a pass of its own. It is the tests' reference.
 */
void net_disable_fusion(Net *net);
/* For later plans: give each buffer an allocation of its own, so that a memory checker sees overruns. */
void net_keep_buffers_apart(Net *net);

/*
 * Shapes are for the planned batch, or a batch of one. Tensors are in the host's memory, in nnc's element
 * order. Steps leave as it is whatever the caller fills in.
 */
typedef struct {
    const char *name; /* Null if it has none */
    int layer;        /* its index in the cfg */
    Shape shape;
    int indices; /* if not 0, the values are whole numbers below this */
    float *values;
    const float *gradient; /* only in NET_GRADIENTS, and only if one reaches it */
} NetInput;

typedef struct {
    const char *name;
    int layer;
    Shape shape;
    const float *values;
    float *gradient; /* to fill in; only in NET_GRADIENTS, and only if it is no loss and has any */
    bool is_loss;
    float loss_weight;
    Shape target_shape;
    float *targets;
    const float *losses; /* one for each sample, not weighted, after a forward pass with `scored` */
} NetOutput;

/* That of [net], then each [input]. */
int net_input_count(const Net *net);
NetInput net_input_at(const Net *net, int index);
/* In the cfg's order: the losses, the results that no layer reads, and the last layer. */
int net_output_count(const Net *net);
NetOutput net_output_at(const Net *net, int index);

/* The weighted sum of one sample's losses. */
double net_total_loss(const Net *net, int row);

/* Short for the first input and the last output. */
Shape net_input_shape(const Net *net);
Shape net_output_shape(const Net *net);
bool net_has_loss(const Net *net);
float *net_input(Net *net);
float *net_targets(Net *net); /* shaped like the output: for [softmax], a distribution for each sample */
const float *net_output(const Net *net);
const float *net_losses(const Net *net);

typedef struct {
    bool scored;      /* the targets are filled in */
    uint64_t seed;    /* with `index`, decides what dropout drops */
    uint64_t index;   /* counts forward passes since the run began */
    float loss_scale; /* gradients are those of this times the weighted sum of the losses */
    bool accumulate;  /* add to the gradients instead of replacing them */
} Pass;

/* These take what they need from the host's memory, and leave their results there, unless net_wait fails. */
void net_forward(Net *net, const Pass *pass);
void net_backward(Net *net, const Pass *pass);
bool net_wait(Net *net, Error *error);

/* ---- The same in parts, for a loop that leaves the weights on the device. See compute/device.h. ---- */

typedef enum {
    CARGO_BATCH = 1 << 0,   /* inputs, targets and given gradients */
    CARGO_RESULTS = 1 << 1, /* outputs, and the inputs' gradients */
    CARGO_LOSSES = 1 << 2,
    CARGO_VALUES = 1 << 3, /* of the parameters */
    CARGO_GRADIENTS = 1 << 4,
    CARGO_KEYS = 1 << 5, /* the net ships these two itself */
    CARGO_TABLES = 1 << 6,
} Cargo;

void net_send(Net *net, unsigned cargo);
void net_fetch(Net *net, unsigned cargo);
/* For a caller that fills the first input on the device. Until the next plan, it is no longer sent. */
float *net_device_input(Net *net);

/* The pass's seed and index count only here, so one recording of the rest serves every pass. */
void net_draw_keys(Net *net, const Pass *pass);
void net_queue_forward(Net *net, const Pass *pass);
void net_queue_backward(Net *net, const Pass *pass);
/* A recording holds for one mode and batch, and for as long as this count stays the same. */
int net_memory_moves(const Net *net);
void net_replay(Net *net, Recording *recording, QueueWork *queue, void *context);

/* One cfg layer under the current plan, or for a batch of one. */
typedef struct {
    const char *type;
    const char *name; /* Null if it has none */
    Shape output;
    int64_t parameters;                       /* learned values, as PyTorch counts them */
    double forward_flops, backward_flops;     /* by the direct method; a multiply-add is two */
    double forward_bytes, backward_bytes;     /* tensors read and written */
    bool fused;                               /* another layer does its work */
    bool has_gradient;                        /* backward passes through it */
    double forward_seconds, backward_seconds; /* totals since net_start_timing */
} LayerReport;

int net_layer_count(const Net *net);
LayerReport net_layer_report(const Net *net, int index);
void net_start_timing(Net *net);
