/* The [net] keys that say how to train. */
#pragma once

#include "config/options.h"

#include <stdint.h>

typedef enum {
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_LAMB,
    OPTIMIZER_MUON,
} OptimizerKind;

typedef enum {
    POLICY_CONSTANT,
    POLICY_STEP,
    POLICY_STEPS,
    POLICY_POLY,
    POLICY_EXP,
    POLICY_SIGMOID,
    POLICY_SGDR,
    POLICY_COSINE,
    POLICY_ONECYCLE,
} Policy;

/* Each field is the key of the same name; train_options (data_options for the seed) says what it means. */
typedef struct {
    int batch, subdivisions, seed;
    int epochs, max_batches, min_batches;

    OptimizerKind optimizer;
    bool adam, nesterov, amsgrad;
    float learning_rate, momentum, dampening, decay, B1, B2, eps, ema_alpha;
    float clip_norm, clip_value;
    int muon_steps;

    Policy policy;
    int burn_in, step, sgdr_cycle, sgdr_mult;
    float power, scale, gamma, peak, learning_rate_min;
    Numbers steps, scales;
} TrainSettings;

extern const Option train_options[];

/*
 * Reads [net] and checks that its keys agree with each other. The length stays as written: max_batches is 0
 * when the cfg counts in epochs, until length_resolve has run.
 */
bool train_settings_read(const Section *net, TrainSettings *settings, Error *error);

/* Gives a notice for each key that the chosen optimizer or policy does not read. */
void train_settings_report_idle(const Section *net, const TrainSettings *settings);

/* The samples in one forward pass. */
static inline int settings_pass_size(const TrainSettings *settings) {
    return settings->batch / settings->subdivisions;
}
