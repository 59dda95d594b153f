/* An activation as a layer of its own, which can also have a slope, a limit, or learned slopes (PReLU). */
#include "layers/math/mapping.h"

#include <float.h>

typedef enum { LEARN_NONE, LEARN_SHARED, LEARN_CHANNELS } Learn;

typedef struct {
    Map job;
    Activation activation;
    float slope, limit;
    Learn learn;
    int axis;
} ActivationLayer;

static const char *const learn_names[] = {"none", "shared", "channels", nullptr};

static const Option options[] = {
    CHOICE_OPTION(ActivationLayer, activation, .choices = activation_names, .help = "the function"),
    FLOAT_OPTION(ActivationLayer, slope, .fallback = 0.1, .min = -FLT_MAX,
                 .help = "leaky's slope below zero"),
    CHOICE_OPTION(ActivationLayer, learn, .choices = learn_names,
                  .help = "learns leaky's slope (PReLU), from slope on: one in all, or one for each channel"),
    CHANNEL_AXIS_OPTION(ActivationLayer, "the axis of those channels"),
    FLOAT_OPTION(ActivationLayer, limit, .fallback_help = "none", .help = "relu's largest output"),
    END_OPTIONS,
};

static bool add_slopes(Layer *layer, const Setup *setup) {
    ActivationLayer *self = layer->state;
    int axis = 0;
    if (!layer_read_channel_axis(layer, setup, self->axis, &axis))
        return false;
    View slopes = self->learn == LEARN_CHANNELS ? view_along(layer->shape, axis) : (View){1, {1}};
    self->job.inputs[1].view = slopes;
    layer_add_parameter(
        layer, setup, "weight",
        (Parameter){.role = PARAMETER_BIAS, .shape = {1, {(int)view_count(slopes)}}, .start = self->slope});
    return true;
}

static bool setup(Layer *layer, const Setup *setup) {
    const ActivationLayer *self = layer->state;
    bool leaky = self->activation == ACTIVATION_LEAKY;
    if ((!leaky && !REFUSE_KEYS(layer, setup, "is only for activation=leaky", "slope", "learn")) ||
        (self->learn != LEARN_CHANNELS && !REFUSE_KEYS(layer, setup, "is only for learn=channels", "axis")) ||
        (self->activation != ACTIVATION_RELU &&
         !REFUSE_KEYS(layer, setup, "is only for activation=relu", "limit")))
        return false;
    Formula formula = leaky                                   ? MAP_PRELU
                      : section_find(layer->section, "limit") ? MAP_CAPPED_RELU
                                                              : MAP_ACTIVATION;
    Map *job = layer_start_map(layer, formula, 1);
    job->activation = self->activation;
    job->inputs[1] = constant_operand(self->slope);
    job->p = self->limit;
    layer->is_identity = self->activation == ACTIVATION_LINEAR;
    return self->learn == LEARN_NONE || add_slopes(layer, setup);
}

const LayerType activation_layer = {
    .name = "activation",
    .summary = "an activation on its own; also leaky with any slope, PReLU, and relu with a limit",
    .options = options,
    .state_size = sizeof(ActivationLayer),
    .backward_needs_inputs = true,
    .setup = setup,
    .forward = mapping_forward,
    .backward = mapping_backward,
};
