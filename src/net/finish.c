#include "net/finish.h"

#include "base/numbers.h"
#include "net/stash.h"

/* PyTorch's defaults. */
constexpr float NORM_EPSILON = 1e-5F;
constexpr float NORM_RATE = 0.1F;

/* The rows of Node.norm. */
typedef enum { SCALE, SHIFT, MEAN, INVERSE_DEVIATION, Z_SCALE, Z_SHIFT, NORM_ROWS } NormRow;

float *values_of(Net *net, int index) {
    return net->arena.rehearsing ? (void *)net
                                 : net->parameters.device_values + net->parameters.list[index].offset;
}

float *gradient_of(Net *net, int index) {
    const Parameter *parameter = &net->parameters.list[index];
    return net->arena.rehearsing || parameter->rate == 0
               ? nullptr
               : net->parameters.device_gradients + parameter->offset;
}

static int from_end(const Node *node, int place) {
    return node->layer->first_parameter + node->layer->parameter_count - place;
}

static bool has_norm(const Node *node) {
    return node->layer->finish.batch_normalize;
}

static bool has_bias(const Node *node) {
    return node->layer->has_bias;
}

/* Whether `stored` holds values from before the norm and activation, for readers to finish. */
static bool is_deferred(const Net *net, const Node *node) {
    bool keeps_raw = node->layer->backward_needs_output && node->activation != ACTIVATION_LINEAR;
    return net->training && !node->residual &&
           (has_norm(node) || keeps_raw || activation_shapes[node->activation] != SHAPE_HINGED);
}

static Buffer new_tensor(Net *net, const Node *node, Shape shape) {
    return arena_new(&net->arena, typed_bytes(shape, node->type));
}

static Source buffer_source(Net *net, const Node *node, Buffer buffer) {
    return bare_source(arena_use(&net->arena, buffer), shape_channels(node->shape), node->type);
}

static Sink buffer_sink(Net *net, const Node *node, Buffer buffer, Shape shape) {
    Sink sink = bare_sink(arena_use(&net->arena, buffer), shape_channels(shape), node->type);
    sink.rows = shape_rows(shape);
    return sink;
}

/* For Node.stored. An output is made right where the net's user finds it. */
static Buffer new_stored(Net *net, const Node *node) {
    return node->kept && !is_deferred(net, node) ? node->kept : new_tensor(net, node, node->shape);
}

size_t finish_norm_bytes(const Layer *layer) {
    return layer->finish.batch_normalize
               ? NORM_ROWS * (size_t)sums_row(shape_channels(layer->shape)) * sizeof(float)
               : 0;
}

static float *norm_row(Net *net, const Node *node, NormRow row) {
    float *rows = arena_use(&net->arena, node->norm);
    return !rows || net->arena.rehearsing ? rows : rows + row * sums_row(shape_channels(node->shape));
}

static Norm norm_of(Net *net, const Node *node, Sums sums) {
    Norm norm = {shape_channels(node->shape), shape_rows(node->layer->shape), sums.slots, sums.slot_count};
    if (!has_norm(node))
        return norm;
    const Finish *finish = &node->layer->finish;
    norm.epsilon = finish->epsilon != 0 ? finish->epsilon : NORM_EPSILON;
    norm.rate = finish->momentum != 0 ? finish->momentum : NORM_RATE;
    norm.weight = values_of(net, from_end(node, NORM_WEIGHT));
    norm.bias = values_of(net, from_end(node, NORM_BIAS));
    norm.running_mean = values_of(net, from_end(node, NORM_MEAN));
    norm.running_variance = values_of(net, from_end(node, NORM_VARIANCE));
    norm.batches = values_of(net, from_end(node, NORM_BATCHES));
    norm.scale = norm_row(net, node, SCALE);
    norm.shift = norm_row(net, node, SHIFT);
    norm.mean = norm_row(net, node, MEAN);
    norm.inverse_deviation = norm_row(net, node, INVERSE_DEVIATION);
    norm.z_scale = norm_row(net, node, Z_SCALE);
    norm.z_shift = norm_row(net, node, Z_SHIFT);
    return norm;
}

static SumsLayout sums_layout(const Net *net, Shape shape) {
    return net->device->backend->sums_layout(net->device,
                                             &(SumsShape){shape_rows(shape), shape_channels(shape)});
}

static Buffer new_sums(Net *net, Shape shape) {
    SumsLayout layout = sums_layout(net, shape);
    Buffer sums = arena_new(&net->arena, layout.bytes);
    if (layout.cleared_bytes > 0)
        LAUNCH(net, clear, &(Clear){arena_use(&net->arena, sums), layout.cleared_bytes});
    return sums;
}

static Sums sums_in(Net *net, Buffer buffer, Shape shape) {
    return (Sums){arena_use(&net->arena, buffer), .slot_count = sums_layout(net, shape).slot_count};
}

void run_transfer(Net *net, Source source, Sink sink, Shape shape) {
    LAUNCH(net, transfer, &(Transfer){&source, 1, sink, shape_rows(shape), shape_channels(shape), 0, 0});
}

Buffer finished_copy(Net *net, Source source, Shape shape, ElementType type) {
    Buffer copy = arena_new(&net->arena, typed_bytes(shape, type));
    run_transfer(net, source, bare_sink(arena_use(&net->arena, copy), source.channels, type), shape);
    return copy;
}

Source made_bare(Net *net, Source source, Shape shape, ElementType type) {
    if (source_is_bare(&source) && source.type == type)
        return source;
    return bare_source(arena_use(&net->arena, finished_copy(net, source, shape, type)), source.channels,
                       type);
}

/* ---- Forward ---- */

void finish_prepare(Net *net, Node *node) {
    Norm norm = norm_of(net, node, (Sums){});
    if (has_norm(node))
        LAUNCH(net, norm, &norm);
}

Sink finish_sink(Net *net, Node *node) {
    bool stores_later = node->pool || (node->residual && has_norm(node) && net->training);
    node->stored = node->raw =
        stores_later ? new_tensor(net, node, node->layer->shape) : new_stored(net, node);
    Sink sink = buffer_sink(net, node, node->raw, node->layer->shape);
    if (has_norm(node) && net->training) {
        sink.sums = sums_in(net, new_sums(net, node->layer->shape), node->layer->shape);
        sink.sums.center = values_of(net, from_end(node, NORM_MEAN));
        return sink;
    }
    sink.scale = norm_row(net, node, SCALE);
    if (has_bias(node))
        sink.shift = has_norm(node) ? norm_row(net, node, SHIFT) : values_of(net, from_end(node, BIAS));
    if (node->residual)
        sink.addend = made_bare(net, value_source(net, node->residual), node->shape, node->type).data;
    if (!is_deferred(net, node))
        sink.activation = node->activation;
    return sink;
}

static Source normalised(Net *net, const Node *node, const float *z) {
    return (Source){shape_channels(node->shape), z, norm_row(net, node, SCALE),
                    .shift = norm_row(net, node, SHIFT), .type = node->type};
}

static void add_residual(Net *net, Node *node) {
    Source terms[] = {normalised(net, node, arena_use(&net->arena, node->raw)),
                      value_source(net, node->residual)};
    node->stored = new_stored(net, node);
    Sink sum = buffer_sink(net, node, node->stored, node->shape);
    sum.activation = node->activation;
    LAUNCH(net, transfer, &(Transfer){terms, 2, sum, shape_rows(node->shape), sum.channels, 0, 0});
}

/* A norm with a negative scale turns the order round, so the pool compares z times the scale. */
static void pool_raw(Net *net, Node *node) {
    Arena *arena = &net->arena;
    node->stored = new_stored(net, node);
    node->choices = arena_new(arena, (size_t)shape_count(node->shape) * sizeof(Choice));
    LAUNCH(net, pool,
           &(Pooling){shape_batch(node->shape), shape_channels(node->shape), *node->pool, .maximum = true,
                      .order = norm_row(net, node, SCALE), .choices = arena_use(arena, node->choices),
                      .from = arena_use(arena, node->raw), .to = arena_use(arena, node->stored),
                      .type = node->type});
}

void finish_forward(Net *net, Node *node, const Sink *sink) {
    if (sink->sums.slots) {
        Norm norm = norm_of(net, node, sink->sums);
        LAUNCH(net, norm, &norm);
        if (node->residual)
            add_residual(net, node);
    }
    if (node->pool)
        pool_raw(net, node);
}

Source value_source(Net *net, Node *node) {
    if (!is_deferred(net, node))
        return bare_source(stored_values(net, node), shape_channels(node->shape), node->type);
    Source source = normalised(net, node, stored_values(net, node));
    source.activation = node->activation;
    return source;
}

void finish_output(Net *net, Node *node) {
    if (node->kept && node->stored != node->kept)
        run_transfer(net, value_source(net, node),
                     plain_sink(arena_use(&net->arena, node->kept), shape_channels(node->shape)),
                     node->shape);
}

/* ---- Backward ---- */

/* The contribution that completes the gradient also takes it back through the activation, and sums it. */
static Sink completing(Net *net, Node *node, Sink sink) {
    if (--node->contributions_left > 0)
        return sink;
    if (node->activation != ACTIVATION_LINEAR) {
        Source value = value_source(net, node);
        sink.gate = (Gate){node->activation, value.data, value.scale, value.shift};
    }
    node->gradient_sums =
        has_bias(node) && (has_norm(node) || node->learns) ? new_sums(net, node->shape) : NO_BUFFER;
    sink.sums = sums_in(net, node->gradient_sums, node->shape);
    if (has_norm(node)) {
        /* What a pool left out has no gradient, so the values it kept give the same sums. */
        sink.sums.partner = node->pool ? stored_values(net, node) : raw_values(net, node);
        sink.sums.center = norm_row(net, node, MEAN);
    }
    return sink;
}

Sink gradient_sink(Net *net, Node *node) {
    bool begun = node->contributions_left < node->contributions;
    if (!begun)
        node->gradient = node->kept_gradient ? node->kept_gradient : new_tensor(net, node, node->shape);
    Sink sink = buffer_sink(net, node, node->gradient, node->shape);
    sink.addend = begun ? sink.data : nullptr;
    return completing(net, node, sink);
}

void pass_gradient(Net *net, Node *node, Buffer gradient, ElementType type, bool may_spend) {
    if (gradient == node->kept_gradient)
        return;
    float *data = arena_use(&net->arena, gradient);
    Source source = bare_source(data, shape_channels(node->shape), type);
    bool begun = node->contributions_left < node->contributions;
    bool changes = node->contributions > 1 || node->activation != ACTIVATION_LINEAR || node->residual;
    if (begun || node->kept_gradient || type != node->type || (changes && !may_spend)) {
        run_transfer(net, source, gradient_sink(net, node), node->shape);
        return;
    }
    node->gradient = gradient;
    Sink in_place = completing(net, node, bare_sink(data, source.channels, type));
    if (!sink_is_bare(&in_place))
        run_transfer(net, source, in_place, node->shape);
}

Source finish_backward(Net *net, Node *node, bool accumulate) {
    Arena *arena = &net->arena;
    Source gradient = buffer_source(net, node, node->gradient);
    gradient.pool = node->pool;
    gradient.choices = arena_use(arena, node->choices);
    if (!node->gradient_sums)
        return gradient;
    Norm norm = norm_of(net, node, sums_in(net, node->gradient_sums, node->shape));
    norm.accumulate = accumulate;
    norm.bias_gradient = gradient_of(net, from_end(node, has_norm(node) ? NORM_BIAS : BIAS));
    if (has_norm(node)) {
        norm.weight_gradient = gradient_of(net, from_end(node, NORM_WEIGHT));
        gradient.scale = norm.scale;
        gradient.second = raw_values(net, node);
        gradient.second_scale = norm.z_scale;
        gradient.shift = norm.z_shift;
    }
    LAUNCH(net, norm_backward, &norm);
    return gradient;
}

void finish_pass_to_residual(Net *net, Node *node) {
    if (node->residual && node->residual->wants_gradient)
        pass_gradient(net, node->residual, node->gradient, node->type, true);
}
