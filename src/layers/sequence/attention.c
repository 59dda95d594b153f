/* [attention]: scaled dot-product attention. [self_attention] puts learned projections round it. */
#include "layers/copying.h"

#include <math.h>
#include <stdio.h>

enum { QUERY, KEY, VALUE };

typedef struct {
    const char *from, *mask;
    int heads, key_heads, head_size, output;
    float scale;
    bool causal, boolean_mask, join_heads, bias;
    AttentionShape shape;
} Attending;

/* clang-format off */
#define SHARED_OPTIONS \
    INT_OPTION(Attending, key_heads, .fallback_help = "heads", .min = 1, .max = MAX_CHANNELS, \
               .help = "heads of the keys and values; each serves a run of the queries' heads"), \
    FLOAT_OPTION(Attending, scale, .fallback = -1, .fallback_help = "1 / sqrt(a head's size)", \
                 .help = "multiplies the scores"), \
    FLAG_OPTION(Attending, causal, .help = "the last query sees all keys, and each earlier one sees one fewer"), \
    TEXT_OPTION(Attending, mask, .help = "a layer to add to the scores, of keys, queries x keys, or heads x " \
                                         "queries x keys; all sizes but the last may be 1, the batch too"), \
    FLAG_OPTION(Attending, boolean_mask, .help = "the mask is not added, but hides the keys where it is 0"), \
    FLAG_OPTION(Attending, bias, .fallback = 1, .help = "whether projections have a bias")
/* clang-format on */

static const Option options[] = {
    TEXT_OPTION(Attending, from, .fallback_help = "queries, keys and values side by side in the input",
                .help = "the keys and the values; the input has the queries"),
    INT_OPTION(Attending, heads, .fallback_help = "1, or as the input has", .min = 1, .max = MAX_CHANNELS,
               .help = "cuts time x features into time x heads x size"),
    SHARED_OPTIONS,
    FLAG_OPTION(Attending, join_heads, .help = "gives time x features even for time x heads x size"),
    INT_OPTION(Attending, output, .fallback_help = "no projection", .min = 1, .max = MAX_CHANNELS,
               .help = "features after a learned projection of the joined heads"),
    END_OPTIONS,
};

static const Option self_options[] = {
    INT_OPTION(Attending, heads, .fallback = 1, .min = 1, .max = MAX_CHANNELS,
               .help = "heads of the queries"),
    INT_OPTION(Attending, head_size, .fallback_help = "features / heads", .min = 1, .max = MAX_CHANNELS,
               .help = "features of each head"),
    SHARED_OPTIONS,
    INT_OPTION(Attending, output, .fallback_help = "as many as come in", .min = 1, .max = MAX_CHANNELS,
               .help = "features of the result"),
    END_OPTIONS,
};

static int mask_index(const Layer *layer) {
    return layer->input_count - 1;
}

static bool add_inputs(Layer *layer, const Setup *setup) {
    const Attending *self = layer->state;
    return (!self->from || layer_add_inputs(layer, setup, "from", 2, 2)) &&
           layer_add_inputs(layer, setup, "mask", 0, 1);
}

/* ---- Shapes ---- */

/* Sees an input as batch x time x heads x size. `heads` is 0 where it is not given. */
static bool cut_heads(const Layer *layer, const Setup *setup, int index, int64_t heads, Shape *cut) {
    Shape shape = *cut = layer->inputs[index]->shape;
    if (shape.rank != 3 && shape.rank != 4)
        return layer_refuse_input(layer, setup, index, "time x features or time x heads x size");
    heads = heads > 0 ? heads : shape.rank == 4 ? shape.sizes[2] : 1;
    if (shape.rank == 4 ? shape.sizes[2] != heads : shape.sizes[2] % heads != 0)
        return FAIL_AT(setup->error, layer_place(layer, "heads"),
                       "%s gives %s, which does not make %ld equal heads; change heads= or key_heads=",
                       layer_text(layer->inputs[index]).text, shape_text(shape).text, heads);
    if (shape.rank == 3)
        *cut = (Shape){4, {shape.sizes[0], shape.sizes[1], (int)heads, shape.sizes[2] / (int)heads}, false};
    return true;
}

static bool read_joined_shape(const Layer *layer, const Setup *setup, AttentionShape *shape) {
    const Attending *self = layer->state;
    int heads = self->heads ? self->heads : 1, key_heads = self->key_heads ? self->key_heads : heads;
    Shape all;
    if (!cut_heads(layer, setup, QUERY, heads + 2 * key_heads, &all))
        return FAIL(setup->error, "%s (without from=, they are the queries', the keys' and the values')",
                    setup->error->message);
    *shape = (AttentionShape){all.sizes[0], all.sizes[1], all.sizes[1], heads,
                              key_heads,    all.sizes[3], all.sizes[3]};
    return true;
}

static bool read_separate_shapes(const Layer *layer, const Setup *setup, AttentionShape *shape) {
    const Attending *self = layer->state;
    Shape query, key, value;
    if (!cut_heads(layer, setup, QUERY, self->heads, &query))
        return false;
    int key_heads = self->key_heads || layer->inputs[KEY]->shape.rank == 4 ? self->key_heads : query.sizes[2];
    if (!cut_heads(layer, setup, KEY, key_heads, &key) ||
        !cut_heads(layer, setup, VALUE, key.sizes[2], &value))
        return false;
    if (key.sizes[0] != query.sizes[0] || value.sizes[0] != query.sizes[0] ||
        key.sizes[1] != value.sizes[1] || key.sizes[3] != query.sizes[3])
        return FAIL_AT(
            setup->error, layer_place(layer, "from"),
            "queries of %s, keys of %s and values of %s (time x heads x size) do not go together; keys "
            "need the queries' size and the values' time, and all the same batch",
            shape_text(query).text, shape_text(key).text, shape_text(value).text);
    *shape = (AttentionShape){query.sizes[0], query.sizes[1], key.sizes[1],  query.sizes[2],
                              key.sizes[2],   query.sizes[3], value.sizes[3]};
    return true;
}

/* The batch stays on axis 0, so the axes that a mask lacks are those right after it. */
static View mask_view(const Layer *layer) {
    View view = view_of(layer->inputs[mask_index(layer)]->shape);
    while (view.rank < 4)
        view = view_insert(view, 1, 1);
    return view;
}

static bool check_mask(const Layer *layer, const Setup *setup, const AttentionShape *shape) {
    Shape given = layer->inputs[mask_index(layer)]->shape;
    View view = mask_view(layer);
    const int sizes[] = {shape->batch, shape->heads, shape->queries};
    bool fits = view.rank == 4 && view.sizes[3] == shape->keys;
    for (int axis = 0; axis < 3; axis++)
        fits &= view.sizes[axis] == 1 || view.sizes[axis] == sizes[axis];
    return fits ||
           FAIL_AT(setup->error, layer_place(layer, "mask"),
                   "the mask is a batch of %d x %s; it must be of keys, queries x keys, or heads x queries x "
                   "keys, which are %dx%dx%d",
                   shape_batch(given), shape_text(given).text, shape->heads, shape->queries, shape->keys);
}

/* ---- Projections ---- */

/* The keys for a part that does this layer's attention. */
typedef struct {
    char text[200];
} Keys;

static Keys keys_for_part(const Layer *layer, int heads, int key_heads) {
    const Attending *self = layer->state;
    Keys keys;
    char *end = keys.text;
    end += sprintf(end, "heads=%d key_heads=%d causal=%d join_heads=1", heads, key_heads, self->causal);
    if (self->scale >= 0)
        end += sprintf(end, " scale=%.9g", self->scale);
    if (self->mask)
        sprintf(end, " mask=input%d boolean_mask=%d", mask_index(layer), self->boolean_mask);
    return keys;
}

static bool setup_self_attention(Layer *layer, const Setup *setup) {
    const Attending *self = layer->state;
    if (!add_inputs(layer, setup) || !layer_check_rank(layer, setup, 3, 3, "time x features"))
        return false;
    int features = shape_channels(layer->shape);
    if (!self->head_size && features % self->heads != 0)
        return FAIL_AT(setup->error, layer_place(layer, "heads"),
                       "%d features do not make %d equal heads; change heads=, or give head_size=", features,
                       self->heads);
    int key_heads = self->key_heads ? self->key_heads : self->heads;
    int64_t size = self->head_size ? self->head_size : features / self->heads;
    return layer_expand(
        layer, setup,
        "[linear] name=qkv output=%ld bias=%d [attention] %s [linear] name=proj output=%d bias=%d",
        (self->heads + 2 * key_heads) * size, self->bias, keys_for_part(layer, self->heads, key_heads).text,
        self->output ? self->output : features, self->bias);
}

static void note_work(Layer *layer, const Setup *setup) {
    Attending *self = layer->state;
    AttentionShape *shape = &self->shape;
    shape->causal = self->causal;
    shape->masked = self->mask != nullptr;
    shape->training = setup->training;
    AttentionBytes bytes = setup->device->backend->attention_bytes(setup->device, shape);
    layer->saved_bytes = bytes.saved;
    layer->workspace_bytes = bytes.workspace;
    layer->backward_needs_inputs = layer->backward_needs_output = !bytes.saves_values;
    layer->flops = (self->causal ? 1.0 : 2.0) * (double)attention_queries(shape) * shape->keys *
                   ((double)shape->size + shape->value_size);
}

static bool setup(Layer *layer, const Setup *setup) {
    Attending *self = layer->state;
    AttentionShape *shape = &self->shape;
    if (!add_inputs(layer, setup) ||
        !(self->from ? read_separate_shapes : read_joined_shape)(layer, setup, shape))
        return false;
    if (shape->heads % shape->key_heads != 0)
        return FAIL_AT(setup->error, layer_place(layer, "key_heads"),
                       "%d heads cannot share %d key heads evenly; make them a multiple", shape->heads,
                       shape->key_heads);
    if (self->mask && !check_mask(layer, setup, shape))
        return false;
    if (self->output)
        return layer_expand(layer, setup, "[attention] %s %s [linear] name=proj output=%d bias=%d",
                            self->from ? "from=input1,input2" : "",
                            keys_for_part(layer, shape->heads, shape->key_heads).text, self->output,
                            self->bias);

    for (int index = 0; index < layer->input_count; index++)
        layer_arrange_input(layer, setup, index, false);
    layer->constant_inputs[mask_index(layer)] = self->mask && self->boolean_mask;
    bool joins = self->join_heads || layer->shape.rank == 3;
    layer->shape = (Shape){4, {shape->batch, shape->queries, shape->heads, shape->value_size}, false};
    if (!layer_check_size(layer, setup->error))
        return false;
    if (joins)
        layer->shape = (Shape){3, {shape->batch, shape->queries, shape->heads * shape->value_size}, false};
    note_work(layer, setup);
    return true;
}

/* ---- Running ---- */

static Heads heads_in(Shape shape, const float *data, int64_t first) {
    int64_t sample = shape_sample_count(shape);
    return (Heads){data ? (float *)data + first : nullptr, sample, sample / shape.sizes[1]};
}

static AttentionTensors tensors_of(const Layer *layer, const float *const *inputs, const float *output) {
    const Attending *self = layer->state;
    const AttentionShape *shape = &self->shape;
    const int64_t firsts[] = {0, shape->heads, shape->heads + shape->key_heads};
    Heads heads[3];
    for (int part = QUERY; part <= VALUE; part++)
        heads[part] = self->from ? heads_in(layer->inputs[part]->shape, inputs[part], 0)
                                 : heads_in(layer->inputs[0]->shape, inputs[0], firsts[part] * shape->size);
    return (AttentionTensors){heads[QUERY], heads[KEY], heads[VALUE], heads_in(layer->shape, output, 0)};
}

static AttentionMask mask_of(const Layer *layer, const Call *call) {
    const Attending *self = layer->state;
    View view = mask_view(layer);
    for (int axis = 0; axis < view.rank; axis++)
        view.strides[axis] *= view.sizes[axis] > 1;
    return (AttentionMask){call->inputs[mask_index(layer)].data,
                           view.strides[0],
                           view.strides[1],
                           view.strides[2],
                           self->boolean_mask,
                           call->input_gradients[mask_index(layer)].data};
}

static Attention job_of(const Layer *layer, const Call *call) {
    const Attending *self = layer->state;
    const float *inputs[] = {call->inputs[QUERY].data, call->inputs[KEY].data, call->inputs[VALUE].data};
    const Sink *sinks = call->input_gradients;
    const float *gradients[] = {sinks[QUERY].data, sinks[KEY].data, sinks[VALUE].data};
    return (Attention){
        .shape = self->shape,
        .scale = self->scale >= 0 ? self->scale : 1 / sqrtf((float)self->shape.size),
        .mask = self->mask ? mask_of(layer, call) : (AttentionMask){},
        .values = tensors_of(layer, inputs, call->output.data),
        .gradients = tensors_of(layer, gradients, call->output_gradient.data),
        .saved = call->saved,
        .workspace = call->workspace,
    };
}

static void forward(const Layer *layer, const Call *call) {
    Attention job = job_of(layer, call);
    call->backend->attend(call->device, &job);
}

static void backward(const Layer *layer, const Call *call) {
    Attention job = job_of(layer, call);
    if (job.mask.gradient)
        fill_view(call, 0, job.mask.gradient, mask_view(layer));
    call->backend->attend_backward(call->device, &job);
}

const LayerType attention_layer = {
    .name = "attention",
    .summary = "scaled dot-product attention of queries, keys and values",
    .options = options,
    .state_size = sizeof(Attending),
    .setup = setup,
    .forward = forward,
    .backward = backward,
};

const LayerType self_attention_layer = {
    .name = "self_attention",
    .summary = "multi-head self-attention on time x features, with its projections",
    .options = self_options,
    .state_size = sizeof(Attending),
    .setup = setup_self_attention,
};
