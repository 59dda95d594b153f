/* Turns gradients into new weights, in place, and keeps the weights' running average. */
#pragma once

#include "net/net.h"
#include "train/settings.h"

typedef struct Optimizer Optimizer;

/* The parameters and the device must outlive it. Only their list has to be filled in yet. */
Optimizer *optimizer_create(const TrainSettings *settings, const Parameters *parameters, Device *device,
                            Error *error);
void optimizer_destroy(Optimizer *optimizer);

/* Comes before each update, which may be a replay. `step` counts from 1. */
void optimizer_set_step(Optimizer *optimizer, int64_t step, double rate);
/* Works on the device's side of the parameters. LAMB and Muon use up the gradients. */
void optimizer_queue_update(Optimizer *optimizer);
/* Once the update has run: whether every weight still is. */
bool optimizer_is_finite(const Optimizer *optimizer);

/* The host's side of buffers laid out like the parameters' values. One that the settings do not need is null.
 */
typedef struct {
    float *first_moment, *second_moment, *max_second_moment;
    float *average; /* of the parameters that learn, already corrected for its start at zero */
} OptimizerState;

OptimizerState optimizer_state(const Optimizer *optimizer);
/* All of them, for device_send and device_fetch. */
Shipment optimizer_shipment(const Optimizer *optimizer);
