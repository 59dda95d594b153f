/* What a layer type is made of, and what the net hands it. Layers see primitives, and never a device. */
#pragma once

#include "base/numbers.h"
#include "compute/backend.h"
#include "compute/view.h"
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
typedef struct LayerList LayerList;
typedef struct Call Call;

/* What follows a layer's own work: a bias or batch norm, then an activation. The net runs it, fused. */
typedef struct {
    bool batch_normalize;
    Activation activation;
    float epsilon, momentum; /* of the batch norm; 0 stands for PyTorch's default */
} Finish;

/* The options of every layer. */
typedef struct {
    const char *name, *input, *share, *share_index;
    float learning_rate, loss_weight;
    int stopbackward;
} CommonOptions;

struct Layer {
    const LayerType *type;
    const Section *section;
    int index;          /* in the cfg; the net's input is layer -1, and a part has its whole's index */
    const Layer *whole; /* the layer that this is a part of, if it is not in the cfg itself */
    void *state;        /* the type's own struct, with its options read in */
    CommonOptions common;
    Finish finish;

    /* Setup gives these. It starts out with the first input, that input's shape, and what the type says. */
    const Layer *inputs[MAX_INPUTS];
    int input_count;
    bool constant_inputs[MAX_INPUTS]; /* those that take no gradient, such as indices and masks */
    Shape shape;
    Shape target_shape;  /* of a loss, where that is not `shape` */
    bool streams;        /* it takes any Source and Sink; otherwise the net gives it plain ones */
    bool takes_operands; /* but its Sources must be bare, and in the device's precision */
    bool has_bias, is_loss, no_gradient, backward_needs_inputs, backward_needs_output;
    bool gives_probabilities;
    void (*forward)(const Layer *, const Call *);
    void (*backward)(const Layer *, const Call *);
    double flops;
    size_t saved_bytes, workspace_bytes, prepared_bytes, table_bytes;
    /* What it amounts to, where that lets the net fuse it away. */
    bool is_identity; /* its output is its first input's memory, under any shape */
    bool is_sum;
    const Window *max_pool;

    /* The layer list keeps the rest. */
    int position; /* in the order of running */
    bool is_expanded;
    int first_parameter, parameter_count, own_parameter_count; /* the Finish's come after its own */
    Range all_parameters;                                      /* with those of its parts */
    bool borrows;                                              /* its parameters are an earlier layer's */
};

typedef struct {
    Device *device;
    bool training;
    int batch;
    const Layer *layers; /* those of the same cfg or expansion; the earlier ones are set up */
    LayerList *list;
    Error *error;
} Setup;

typedef struct {
    float *values;
    float *gradient; /* Null when frozen, for a statistic, and in prediction */
} ParameterData;

/* One forward or backward call. */
struct Call {
    Device *device;
    const Backend *backend;
    bool training;
    Source inputs[MAX_INPUTS]; /* in backward, only with backward_needs_inputs */
    Sink output;               /* in backward, only with backward_needs_output */
    Source output_gradient;
    Sink input_gradients[MAX_INPUTS]; /* to be written whole; without data where none is wanted */
    const ParameterData *parameters;  /* in the order that setup added them */
    bool accumulate;                  /* add to the parameters' gradients instead of replacing them */
    void *saved;                      /* lasts from forward to backward */
    void *workspace;                  /* lasts for this call */
    void *prepared;                   /* lasts from prepare on, which in training precedes every pass */
    const void *table;                /* what fill_table wrote */
    const uint64_t *random_key;       /* for a type that is_random */
    bool may_lag; /* the operands and `saved` last to the end of the pass, and only the update reads gradients
                   */
    /* For a loss, when there are targets. Its backward has no output_gradient. */
    const float *targets;
    float *losses;    /* one for each sample */
    float loss_scale; /* backward gives the gradient of this times the sum of the losses */
};

struct LayerType {
    const char *name, *alias, *summary;
    const Option *options;
    const Option *finish_options; /* for a Finish */
    size_t state_size;
    bool ignores_previous; /* it starts out with no input */
    bool takes_image;      /* its first input is arranged as an image before setup */
    bool has_bias, no_gradient, is_random;
    bool is_loss, is_plain_if_read; /* with both, it is a loss only where no layer reads it */
    const char *const *loss_keys;   /* those that mean nothing where it is no loss */
    bool backward_needs_inputs, backward_needs_output;
    /* Runs for every plan, since shapes and sizes follow from the batch. */
    bool (*setup)(Layer *, const Setup *);
    /* Fills table_bytes of the host's memory, once for each plan. */
    void (*fill_table)(const Layer *, void *table);
    void (*prepare)(const Layer *, const Call *);
    void (*forward)(const Layer *, const Call *);
    void (*backward)(const Layer *, const Call *);
};

/* Null, with a suggestion in the error, if no type has this name. */
const LayerType *layer_type_find(const Section *section, Error *error);

extern const Option layer_options[], no_options[], weighted_finish_options[], plain_finish_options[];

/* ---- For setup. A function that gives false has set the error. ---- */

/* Where a key was given, or else the section. */
Place layer_place(const Layer *layer, const char *key);

/* What errors call a layer. */
typedef struct {
    char text[80];
} LayerText;

LayerText layer_text(const Layer *layer);

#define SINGLE_SAMPLE_RULE "a net must also work on a single sample"

/*
 * Adds the layers that a key's text lists as inputs, and refuses too few or too many. They are names,
 * indices, and negative numbers that count back from this layer. The name `input` stands for the net's input.
 */
bool layer_add_inputs(Layer *layer, const Setup *setup, const char *key, int least, int most);
/* Adds the one layer that from= names as the second input, which takes no gradient. */
bool layer_add_constant_input(Layer *layer, const Setup *setup);

/* Refuses the first of these keys that is given. The list ends with null. */
bool layer_refuse_keys(const Layer *layer, const Setup *setup, const char *const *keys, const char *why);
#define REFUSE_KEYS(layer, setup, why, ...) \
    layer_refuse_keys(layer, setup, (const char *const[]){__VA_ARGS__, nullptr}, why)

/* Turn PyTorch's axis numbers, negative ones too, into ones from 0 to rank - 1. None may come twice. */
bool layer_read_axis(const Layer *layer, const Setup *setup, const char *key, int given, int rank, int *axis);
bool layer_read_axes(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int rank,
                     int axes[MAX_RANK]);
/* The axis that axis= names, or without it that of the channels: 1 at rank 4, and else the last. */
bool layer_read_channel_axis(const Layer *layer, const Setup *setup, int given, int *axis);
#define CHANNEL_AXIS_OPTION(Struct, what)                           \
    INT_OPTION(Struct, axis, .min = -MAX_RANK, .max = MAX_RANK - 1, \
               .fallback_help = "1 for an image, or else the last", .help = (what))
/* The batch, then a key's sizes, stored as written. */
bool layer_read_shape(const Layer *layer, const Setup *setup, const char *key, const Numbers *given,
                      int batch, Shape *shape);
/* Reads `count` whole numbers, or one that stands for all. Without the key, `items` stay as they are. */
bool layer_read_list(const Layer *layer, const Setup *setup, const char *key, const Numbers *given, int count,
                     int64_t *items);

/* Refuses an input's shape. `wanted` describes a sample, such as "time x features". */
bool layer_refuse_input(const Layer *layer, const Setup *setup, int index, const char *wanted);
/* Does so if the first input has too few or too many axes, the batch included. */
bool layer_check_rank(const Layer *layer, const Setup *setup, int least, int most, const char *wanted);
/* Does so if the input's rank is not 4. */
bool layer_check_image(const Layer *layer, const Setup *setup, int index);

/* Refuses an empty output, or one past MAX_TENSOR_VALUES. The list does so after every setup. */
bool layer_check_size(const Layer *layer, Error *error);
/* Gives the layer the view's sizes, in the layout that suits its first input, and checks them. */
bool layer_take_sizes(Layer *layer, const Setup *setup, View sizes);

/*
 * Gives the layer its next parameter. Later setups must add the same ones in the same order. One that is too
 * large, or that changes with the batch, is refused when setup returns.
 */
void layer_add_parameter(Layer *layer, const Setup *setup, const char *suffix, Parameter parameter);

/* Has an input of rank 4 converted to this layout on its way in, if it is in the other. */
void layer_arrange_input(Layer *layer, const Setup *setup, int index, bool channels_last);
/* Arranges an input as an image, and refuses a rank that cannot be one. */
bool layer_take_image(Layer *layer, const Setup *setup, int index);
/* Makes the layer its first input under other sizes, as PyTorch's reshape, with a copy only if it must. */
void layer_reshape(Layer *layer, const Setup *setup, Shape shape);

/*
 * Sugar: replaces the layer's work with that of the layers in this cfg text, its parts, of which the last
 * gives its output. Blanks separate the sections and keys. The layer's inputs are called `input`, `input1`,
 * `input2`, ... there. A part's parameters are named after the layer, and then after the part if it has a
 * name.
 */
PRINTF_LIKE(3) bool layer_expand(Layer *layer, const Setup *setup, const char *format, ...);
