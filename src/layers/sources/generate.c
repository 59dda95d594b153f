/* [fill] and [random]: tensors that take at most their sizes from the input. */
#include "layers/math/mapping.h"

#include <float.h>

typedef struct {
    Numbers shape;
    int batch;
    float value;
    Distribution dist;
    float low, high, mean, deviation;
} Generator;

#define SIZE_OPTIONS                                                           \
    NUMBERS_OPTION(Generator, shape, .min = 1, .fallback_help = "the input's", \
                   .help = "one sample's sizes"),                              \
        INT_OPTION(Generator, batch, .min = 1, .fallback_help = "the input's", \
                   .help = "the size of axis 0; 1 broadcasts")

static const Option fill_options[] = {
    FLOAT_OPTION(Generator, value, .min = -FLT_MAX, .help = "every value"),
    SIZE_OPTIONS,
    END_OPTIONS,
};

static const char *const distribution_names[] = {"uniform", "normal", nullptr};

static const Option random_options[] = {
    CHOICE_OPTION(Generator, dist, .choices = distribution_names, .help = "the distribution"),
    FLOAT_OPTION(Generator, low, .min = -FLT_MAX, .help = "uniform's lower bound"),
    FLOAT_OPTION(Generator, high, .fallback = 1, .min = -FLT_MAX, .help = "uniform's upper bound"),
    FLOAT_OPTION(Generator, mean, .min = -FLT_MAX, .help = "normal's mean"),
    FLOAT_OPTION(Generator, deviation, .fallback = 1, .help = "normal's standard deviation"),
    SIZE_OPTIONS,
    END_OPTIONS,
};

static bool set_up_sizes(Layer *layer, const Setup *setup) {
    const Generator *self = layer->state;
    int batch = layer->shape.sizes[0] = self->batch ? self->batch : shape_batch(layer->shape);
    layer->constant_inputs[0] = true;
    return self->shape.count == 0 ||
           layer_read_shape(layer, setup, "shape", &self->shape, batch, &layer->shape);
}

static bool set_up_random(Layer *layer, const Setup *setup) {
    const Generator *self = layer->state;
    if (self->dist == DISTRIBUTION_NORMAL)
        return REFUSE_KEYS(layer, setup, "is only for dist=uniform", "low", "high") &&
               set_up_sizes(layer, setup);
    if (self->low > self->high)
        return FAIL_AT(setup->error, layer_place(layer, "low"), "low=%g is above high=%g; swap them",
                       self->low, self->high);
    return REFUSE_KEYS(layer, setup, "is only for dist=normal", "mean", "deviation") &&
           set_up_sizes(layer, setup);
}

static void fill(const Layer *layer, const Call *call) {
    const Generator *self = layer->state;
    run_map(call,
            &(Map){MAP_COPY, {constant_operand(self->value)}, call->output.data, view_of(layer->shape)});
}

static void draw(const Layer *layer, const Call *call) {
    const Generator *self = layer->state;
    bool normal = self->dist == DISTRIBUTION_NORMAL;
    call->backend->draw(call->device,
                        &(Draw){self->dist, normal ? self->mean : self->low / 2 + self->high / 2,
                                normal ? self->deviation : self->high / 2 - self->low / 2, call->random_key,
                                shape_count(layer->shape), call->output.data});
}

const LayerType fill_layer = {
    .name = "fill",
    .summary = "a tensor of one constant",
    .options = fill_options,
    .state_size = sizeof(Generator),
    .no_gradient = true,
    .setup = set_up_sizes,
    .forward = fill,
};

const LayerType random_layer = {
    .name = "random",
    .summary = "a tensor of random numbers, drawn anew for each pass",
    .options = random_options,
    .state_size = sizeof(Generator),
    .no_gradient = true,
    .is_random = true,
    .setup = set_up_random,
    .forward = draw,
};
