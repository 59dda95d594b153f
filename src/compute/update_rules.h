/* The optimizers' formulas. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/jobs/update.h"

typedef struct {
    lane weights, directions;
} UpdateSquares;

/* All that one piece needs, in copies that no store can seem to change. */
typedef struct {
    UpdateJob job;
    UpdateConstants constants;
    float gradient_scale, rate, shrinkage, penalty;
} Update;

FORMULA Update update_of(const UpdateJob *job, const UpdatePiece *piece) {
    float rate = job->constants->rate;
    return (Update){*job,
                    *job->constants,
                    job->gradient_scale ? *job->gradient_scale : 1,
                    rate * piece->rate * (job->trusts ? job->trusts[piece->learner] : 1),
                    rate * piece->shrinkage,
                    piece->penalty};
}

/* Moves a running average part of the way to a new value. */
FORMULA lane blend_into(float *average, lane value, float share) {
    lane before = lane_load(average);
    lane after = before + share * (value - before);
    lane_store(average, after);
    return after;
}

FORMULA lane push_velocity(float *velocity, lane gradient, const UpdateConstants *constants) {
    lane after = constants->momentum * lane_load(velocity) + constants->undampened * gradient;
    lane_store(velocity, after);
    return constants->gradient_share * gradient + constants->velocity_share * after;
}

FORMULA lane raise_to(float *maximum, lane value) {
    lane after = lane_max(lane_load(maximum), value);
    lane_store(maximum, after);
    return after;
}

FORMULA lane adam_direction(UpdateRule rule, const Update *update, int64_t at, lane gradient) {
    const UpdateConstants *constants = &update->constants;
    lane mean = blend_into(update->job.first_moment + at, gradient, constants->first_share);
    lane mean_square =
        blend_into(update->job.second_moment + at, gradient * gradient, constants->second_share);
    if (rule == UPDATE_AMSGRAD)
        mean_square = raise_to(update->job.max_second_moment + at, mean_square);
    return mean * constants->first_correction /
           (lane_sqrt(mean_square * constants->second_correction) + constants->eps);
}

FORMULA lane rmsprop_direction(const Update *update, int64_t at, lane gradient) {
    const UpdateConstants *constants = &update->constants;
    lane mean_square =
        blend_into(update->job.second_moment + at, gradient * gradient, constants->second_share);
    return push_velocity(update->job.first_moment + at, gradient / (lane_sqrt(mean_square) + constants->eps),
                         constants);
}

FORMULA lane clipped(lane gradient, const Update *update) {
    lane limit = lane_of(update->constants.gradient_limit);
    return lane_min(limit, lane_max(-limit, gradient * update->gradient_scale));
}

FORMULA lane update_direction(UpdateRule rule, const Update *update, int64_t at, lane penalty) {
    lane stored = lane_load(update->job.gradients + at);
    lane gradient = clipped(stored, update);
    switch (rule) {
    case UPDATE_SGD:
    case UPDATE_MUON_DIRECTION:
        return push_velocity(update->job.first_moment + at, gradient + penalty, &update->constants);
    case UPDATE_RMSPROP: return rmsprop_direction(update, at, gradient + penalty);
    case UPDATE_ADAM:
    case UPDATE_AMSGRAD: return adam_direction(rule, update, at, gradient + penalty);
    case UPDATE_LAMB_DIRECTION: return adam_direction(rule, update, at, gradient) + penalty;
    default: return stored;
    }
}

/* Updates the lane that starts at element `at` of the flat buffers. */
FORMULA void update_lane(UpdateRule rule, const Update *update, int64_t at, UpdateSquares *squares) {
    if (rule == UPDATE_MEASURE) {
        squares->directions += lane_load(update->job.gradients + at) * lane_load(update->job.gradients + at);
        return;
    }
    lane weight = lane_load(update->job.values + at);
    lane direction = update_direction(rule, update, at, update->penalty * weight);
    if (update_leaves_direction(rule)) {
        lane_store(update->job.gradients + at, direction);
        squares->directions += direction * direction;
    } else {
        weight -= update->shrinkage * weight + update->rate * direction;
        lane_store(update->job.values + at, weight);
        if (update->job.average)
            blend_into(update->job.average + at, weight, update->constants.average_share);
    }
    squares->weights += weight * weight;
}

/* Runs `statement` with a constant `rule`, so that each rule gets a loop of its own. */
#define WITH_RULE(chosen, statement)                \
    switch ((UpdateRule)(chosen)) {                 \
        RULE_CASE(UPDATE_SGD, statement)            \
        RULE_CASE(UPDATE_ADAM, statement)           \
        RULE_CASE(UPDATE_AMSGRAD, statement)        \
        RULE_CASE(UPDATE_RMSPROP, statement)        \
        RULE_CASE(UPDATE_LAMB_DIRECTION, statement) \
        RULE_CASE(UPDATE_MUON_DIRECTION, statement) \
        RULE_CASE(UPDATE_DESCEND, statement)        \
        RULE_CASE(UPDATE_MEASURE, statement)        \
    }
#define RULE_CASE(name, statement)    \
    case name: {                      \
        const UpdateRule rule = name; \
        statement;                    \
    } break;
