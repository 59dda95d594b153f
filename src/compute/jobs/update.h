/* The optimizers' primitive: one pass over the flat buffers, in pieces that each follow their own rule. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    UPDATE_SGD,
    UPDATE_ADAM,
    UPDATE_AMSGRAD,
    UPDATE_RMSPROP,
    UPDATE_LAMB_DIRECTION,
    UPDATE_MUON_DIRECTION,
    UPDATE_DESCEND,
    UPDATE_MEASURE, /* changes nothing, and gives the gradient's squares as direction_squares */
} UpdateRule;

/* Such a rule leaves the weights alone, and replaces the gradient with a direction for UPDATE_DESCEND. */
static inline bool update_leaves_direction(UpdateRule rule) {
    return rule == UPDATE_LAMB_DIRECTION || rule == UPDATE_MUON_DIRECTION;
}

/* Part of one parameter. */
typedef struct {
    int64_t offset, count; /* multiples of PARAMETER_ALIGNMENT */
    float place; /* from 0 to 1 within its parameter; products share out weights by rows in the same way */
    UpdateRule rule;
    float rate;
    float penalty;   /* this share of each weight is added to its gradient or direction */
    float shrinkage; /* this share of each weight is taken off it */
    /* Results, for norms. The first is also how a weight that is no longer finite gets noticed. */
    float weight_squares, direction_squares;
} UpdatePiece;

/* The same for every piece of a step. */
typedef struct {
    float gradient_scale, gradient_limit; /* clipping: a factor, and then a bound on each magnitude */
    float momentum, undampened;
    float gradient_share, velocity_share; /* what SGD moves along: Nesterov's form looks one step ahead */
    float first_share, second_share;      /* of the new gradient, in the moments */
    float first_correction, second_correction; /* undo the moments' start at zero */
    float eps;
    float average_share; /* of the new weight, in the running average */
} UpdateConstants;

typedef struct {
    float *values, *gradients;
    float *first_moment, *second_moment, *max_second_moment, *average; /* NULL if not kept */
    UpdateConstants constants;
    UpdatePiece *pieces;
    int piece_count;
} UpdateJob;
