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
    X(LINEAR,    "linear",    SHAPE_HINGED, x,                                    lane_of(1)) \
    X(RELU,      "relu",      SHAPE_HINGED, lane_max(lane_of(0), x),              slope_by_sign(x, 1, 0)) \
    X(RELU6,     "relu6",     SHAPE_HINGED, lane_clamp(x, 0, 6),                  slope_by_sign(x * (6 - x), 1, 0)) \
    X(LEAKY,     "leaky",     SHAPE_HINGED, lane_max(0.1F * x, x),                slope_by_sign(x, 1, 0.1F)) \
    X(LOGISTIC,  "logistic",  SHAPE_RISING, logistic(x),                          logistic_slope(x)) \
    X(TANH,      "tanh",      SHAPE_RISING, hyperbolic_tangent(x),                4 * logistic_slope(2 * x)) \
    X(SWISH,     "swish",     SHAPE_ANY,    x * logistic(x),                      logistic(x) + x * logistic_slope(x)) \
    X(MISH,      "mish",      SHAPE_ANY,    x * tanh_softplus(x),                 mish_slope(x)) \
    X(GELU,      "gelu",      SHAPE_ANY,    x * logistic(gelu_argument(x)),       gelu_slope(x)) \
    X(GELU_ERF,  "gelu_erf",  SHAPE_ANY,    x * normal_share_below(x),            normal_share_below(x) + x * normal_density(x)) \
    X(HARDTAN,   "hardtan",   SHAPE_HINGED, lane_clamp(x, -1, 1),                 slope_by_sign(1 - x * x, 1, 0)) \
    X(REVLEAKY,  "revleaky",  SHAPE_HINGED, lane_max(0.1F * x, x),                slope_by_sign(x, 1, 0.1F)) \
    X(RELIE,     "relie",     SHAPE_HINGED, lane_max(0.01F * x, x),               slope_by_sign(x, 1, 0.01F)) \
    X(RAMP,      "ramp",      SHAPE_HINGED, lane_max(0.1F * x, 1.1F * x),         slope_by_sign(x, 1.1F, 0.1F)) \
    X(LOGGY,     "loggy",     SHAPE_RISING, hyperbolic_tangent(0.5F * x),         2 * logistic_slope(x)) \
    X(ELU,       "elu",       SHAPE_RISING, elu(x, 1),                            elu_slope(x, 1)) \
    X(SELU,      "selu",      SHAPE_RISING, 1.0507F * elu(x, 1.6732F),            1.0507F * elu_slope(x, 1.6732F)) \
    X(HARD_MISH, "hard_mish", SHAPE_ANY,    x * lane_clamp(0.5F * x + 1, 0, 1),   hard_mish_slope(x)) \
    X(LHTAN,     "lhtan",     SHAPE_HINGED, soft_clamp(x, 0.001F),                slope_by_sign(x * (1 - x), 1, 0.001F)) \
    X(PLSE,      "plse",      SHAPE_RISING, soft_clamp(0.125F * x + 0.5F, 0.08F), slope_by_sign(16 - x * x, 0.125F, 0.01F)) \
    X(STAIR,     "stair",     SHAPE_RISING, stair(x),                             slope_by_sign(past_tread(x), 1, 0))
/* clang-format on */

#define ACTIVATION_ENUMERATOR(id, ...) ACTIVATION_##id,
typedef enum { ACTIVATIONS(ACTIVATION_ENUMERATOR) } Activation;

/* Indexed by Activation. The names end with null. */
extern const char *const activation_names[];
extern const ActivationShape activation_shapes[];
