/* The optimizers' formulas. A back end includes this after it has defined `lane`. */
#pragma once

#include "compute/jobs/update.h"

typedef struct {
    lane weights, directions;
} UpdateSquares;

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

FORMULA lane adam_direction(UpdateRule rule, const UpdateJob *job, int64_t at, lane gradient) {
    const UpdateConstants *constants = &job->constants;
    lane mean = blend_into(job->first_moment + at, gradient, constants->first_share);
    lane mean_square = blend_into(job->second_moment + at, gradient * gradient, constants->second_share);
    if (rule == UPDATE_AMSGRAD)
        mean_square = raise_to(job->max_second_moment + at, mean_square);
    return mean * constants->first_correction /
           (lane_sqrt(mean_square * constants->second_correction) + constants->eps);
}

FORMULA lane rmsprop_direction(const UpdateJob *job, int64_t at, lane gradient) {
    const UpdateConstants *constants = &job->constants;
    lane mean_square = blend_into(job->second_moment + at, gradient * gradient, constants->second_share);
    return push_velocity(job->first_moment + at, gradient / (lane_sqrt(mean_square) + constants->eps),
                         constants);
}

FORMULA lane clipped(lane gradient, const UpdateConstants *constants) {
    lane limit = lane_of(constants->gradient_limit);
    return lane_min(limit, lane_max(-limit, gradient * constants->gradient_scale));
}

FORMULA lane update_direction(UpdateRule rule, const UpdateJob *job, int64_t at, lane penalty) {
    lane stored = lane_load(job->gradients + at);
    lane gradient = clipped(stored, &job->constants);
    switch (rule) {
    case UPDATE_SGD:
    case UPDATE_MUON_DIRECTION:
        return push_velocity(job->first_moment + at, gradient + penalty, &job->constants);
    case UPDATE_RMSPROP: return rmsprop_direction(job, at, gradient + penalty);
    case UPDATE_ADAM:
    case UPDATE_AMSGRAD: return adam_direction(rule, job, at, gradient + penalty);
    case UPDATE_LAMB_DIRECTION: return adam_direction(rule, job, at, gradient) + penalty;
    default: return stored;
    }
}

/* Updates the lane that starts at element `at` of the flat buffers. */
FORMULA void update_lane(UpdateRule rule, const UpdateJob *job, const UpdatePiece *piece, int64_t at,
                         UpdateSquares *squares) {
    if (rule == UPDATE_MEASURE) {
        squares->directions += lane_load(job->gradients + at) * lane_load(job->gradients + at);
        return;
    }
    lane weight = lane_load(job->values + at);
    lane direction = update_direction(rule, job, at, piece->penalty * weight);
    if (update_leaves_direction(rule)) {
        lane_store(job->gradients + at, direction);
        squares->directions += direction * direction;
    } else {
        weight -= piece->shrinkage * weight + piece->rate * direction;
        lane_store(job->values + at, weight);
        if (job->average)
            blend_into(job->average + at, weight, job->constants.average_share);
    }
    squares->weights += weight * weight;
}
