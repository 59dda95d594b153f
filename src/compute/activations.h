/*
 * Every activation, once: its value and its slope at x. The formulas are over a type `lane`, which a back end
 * defines as a vector or a float, together with the lane_ functions used here.
 */
#pragma once

/* What fusion may assume. */
typedef enum {
    SHAPE_ANY,
    SHAPE_RISING, /* never falls, so it commutes with max pooling */
    SHAPE_HINGED, /* rising, and the slope at the output equals the slope at the input */
} ActivationShape;

/* clang-format off */
#define ACTIVATIONS(X) \
    X(LINEAR,   "linear",   SHAPE_HINGED, x,                              lane_of(1)) \
    X(RELU,     "relu",     SHAPE_HINGED, lane_max(lane_of(0), x),        lane_if_positive(x, lane_of(1), lane_of(0))) \
    X(RELU6,    "relu6",    SHAPE_HINGED, lane_clamp(x, 0, 6),            lane_if_positive(x * (6 - x), lane_of(1), lane_of(0))) \
    X(LEAKY,    "leaky",    SHAPE_HINGED, lane_max(0.1F * x, x),          lane_if_positive(x, lane_of(1), lane_of(0.1F))) \
    X(LOGISTIC, "logistic", SHAPE_RISING, logistic(x),                    logistic_slope(x)) \
    X(TANH,     "tanh",     SHAPE_RISING, hyperbolic_tangent(x),          4 * logistic_slope(2 * x)) \
    X(SWISH,    "swish",    SHAPE_ANY,    x * logistic(x),                logistic(x) + x * logistic_slope(x)) \
    X(MISH,     "mish",     SHAPE_ANY,    x * tanh_softplus(x),           mish_slope(x)) \
    X(GELU,     "gelu",     SHAPE_ANY,    x * logistic(gelu_argument(x)), gelu_slope(x))
/* clang-format on */

#define ACTIVATION_ENUMERATOR(id, ...) ACTIVATION_##id,
typedef enum { ACTIVATIONS(ACTIVATION_ENUMERATOR) } Activation;

/* Indexed by Activation. The names end with NULL. */
extern const char *const activation_names[];
extern const ActivationShape activation_shapes[];
