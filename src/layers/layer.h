/* What a layer type is made of, and what the net hands it. Layers see primitives, never a device's details.
 */
#pragma once

#include "compute/backend.h"
#include "config/options.h"
#include "layers/parameter.h"

enum {
    MAX_INPUTS = 16,
    MAX_TENSOR_VALUES = INT32_MAX,
    MAX_CHANNELS = 1 << 24,
    MAX_SIDE = 1 << 20,
    MAX_KERNEL = 255
};

typedef struct Layer Layer;
typedef struct LayerType LayerType;

/* What follows a layer's own work: a bias or batch norm, then an activation. The net runs it, fused. */
typedef struct {
    bool batch_normalize;
    Activation activation;
} Finish;

struct Layer {
    const LayerType *type;
    const Section *section;
    int index;   /* in the cfg; the net's input is layer -1 */
    void *state; /* the type's own struct, with its options read in */
    const char *name;
    float learning_rate;
    int stopbackward;
    Finish finish;
    int first_parameter, parameter_count;

    /* Setup gives the rest. It starts out with the previous layer as the one input, and that layer's shape.
     */
    const Layer *inputs[MAX_INPUTS];
    int input_count;
    Shape shape;
    bool streams; /* it takes any Source and Sink; otherwise the net gives it plain ones */
    double flops;
    size_t saved_bytes, workspace_bytes, prepared_bytes;
    /* What it amounts to, where that lets the net fuse it away. */
    bool is_identity, is_sum;
    const Window *max_pool;
};

typedef struct {
    Parameter *list;
    int count;
    int64_t floats;
} ParameterList;

typedef struct {
    Device *device;
    bool training;
    const Layer *layers; /* the earlier ones are set up */
    ParameterList *parameters;
    Error *error;
} Setup;

/* One forward or backward call. */
typedef struct {
    Device *device;
    const Backend *backend;
    bool training;
    Source inputs[MAX_INPUTS];
    Sink output;
    Source output_gradient;
    Sink input_gradients[MAX_INPUTS]; /* without data where none is wanted */
    const float *weights;
    float *weight_gradient; /* NULL when frozen */
    bool accumulate;
    void *saved;     /* lasts from forward to backward */
    void *workspace; /* lasts for this call */
    void *prepared;  /* in prediction, lasts from prepare on */
    uint64_t random_key;
    /* For the net's last layer, when there are targets. */
    const float *targets;
    float *losses;
    float loss_scale;
} Call;

struct LayerType {
    const char *name, *alias, *summary;
    const Option *options;
    const Option *finish_options; /* for a Finish */
    size_t state_size;
    bool has_bias, is_loss;
    bool backward_needs_inputs, backward_needs_output;
    /* Runs for every plan, since shapes and sizes follow from the batch. */
    bool (*setup)(Layer *, const Setup *);
    void (*prepare)(const Layer *, const Call *);
    void (*forward)(const Layer *, const Call *);
    void (*backward)(const Layer *, const Call *);
};

/* NULL, with a suggestion in the error, if no type has this name. */
const LayerType *layer_type_find(const Section *section, Error *error);

/* Reads the section's options, and refuses keys that the type does not have. */
bool layer_read_options(Layer *layer, Error *error);

extern const Option layer_options[], no_options[], weighted_finish_options[], plain_finish_options[];

/* Where a key was given, or else the section. */
Place layer_place(const Layer *layer, const char *key);

/* Adds the layers that a key's list refers to as inputs. Negative numbers count back from this layer. */
bool layer_add_inputs(Layer *layer, const Setup *setup, const char *key, const Numbers *references);

/* Refuses an output past MAX_TENSOR_VALUES. */
bool layer_check_size(const Layer *layer, Error *error);

/* Gives the layer its next parameter. Later setups find the same ones in the same order. */
void layer_add_parameter(Layer *layer, const Setup *setup, const char *suffix, Parameter parameter);

/* One axis of a window. It has no outputs when the kernel does not fit. `padding` is both sides' total. */
Slide slide_over(int inputs, int taps, int stride, int dilation, int padding);

/* Copies some channels of a Source to a Sink. */
void copy_channels(const Call *call, Source from, int from_channel, Sink to, int to_channel, int64_t rows,
                   int channels);
