/* Turns gradients into new weights, in place, and keeps the weights' running average. */
#pragma once

#include "net/net.h"
#include "train/settings.h"

typedef struct Optimizer Optimizer;

/* The parameters and the device must outlive it. Only their list has to be filled in yet. */
Optimizer *optimizer_create(const TrainSettings *settings, const Parameters *parameters, Device *device,
                            Error *error);
void optimizer_destroy(Optimizer *optimizer);

/* `step` counts from 1. False if some weight is no longer finite. LAMB and Muon use up the gradients. */
bool optimizer_update(Optimizer *optimizer, int64_t step, double rate);

/* Buffers laid out like the parameters' values. One that the settings do not need is NULL. */
typedef struct {
    float *first_moment, *second_moment, *max_second_moment;
    float *average; /* of the parameters that learn, already corrected for its start at zero */
} OptimizerState;

OptimizerState optimizer_state(const Optimizer *optimizer);
