/* The optimizers' primitive: one pass over the flat buffers, in pieces that each follow their own rule. */
#pragma once

#include "base/numbers.h"

typedef enum {
    UPDATE_SGD,
    UPDATE_ADAM,
    UPDATE_AMSGRAD,
    UPDATE_RMSPROP,
    UPDATE_LAMB_DIRECTION,
    UPDATE_MUON_DIRECTION,
    UPDATE_DESCEND,
    UPDATE_MEASURE, /* changes nothing, and gives the gradient's squares as those of the directions */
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
    float rate, shrinkage; /* times the step's rate: of the direction, and of the weight, what is taken off */
    float penalty;         /* this share of each weight is added to its gradient or direction */
    int learner;           /* the number of its parameter */
} UpdatePiece;

/* A piece's results, for norms. The first is also how a weight that is no longer finite gets noticed. */
typedef struct {
    float weights, directions;
} PieceSquares;

/* The same for every piece of a step. */
typedef struct {
    float rate;
    float gradient_limit; /* a bound on each magnitude */
    float momentum, undampened;
    float gradient_share, velocity_share; /* what SGD moves along: Nesterov's form looks one step ahead */
    float first_share, second_share;      /* of the new gradient, in the moments */
    float first_correction, second_correction; /* undo the moments' start at zero */
    float eps;
    float average_share; /* of the new weight, in the running average */
} UpdateConstants;

typedef struct {
    float *values, *gradients;
    float *first_moment, *second_moment, *max_second_moment, *average; /* Null if not kept */
    const UpdateConstants *constants;
    const float *gradient_scale; /* one factor, or null */
    const float *trusts;         /* multiply each learner's rate, unless null */
    const UpdatePiece *pieces;
    PieceSquares *squares;
    int piece_count;
    bool only_measures; /* every piece follows UPDATE_MEASURE */
} UpdateJob;

typedef enum {
    GAUGE_CLIPPING, /* what brings the directions' norm within the limit, as PyTorch's clip_grad_norm_ */
    GAUGE_TRUST,    /* LAMB's ratio of the weights' norm to the directions' */
    GAUGE_UNIT,     /* what brings the directions' norm to one */
} GaugeRule;

/* Makes a factor from the squares of each run of pieces. */
typedef struct {
    GaugeRule rule;
    float limit;
    const PieceSquares *squares;
    const Range *runs;
    int run_count;
    float *factors;
} Gauge;

static inline float gauge_factor(const Gauge *job, double weights, double directions) {
    switch (job->rule) {
    case GAUGE_CLIPPING: return (float)MIN(1, job->limit / (sqrt(directions) + 1e-6));
    case GAUGE_TRUST: return weights == 0 || directions == 0 ? 1 : (float)sqrt(weights / directions);
    default: return (float)(1 / MAX(sqrt(directions), 1e-7));
    }
}
