/* One training step: forward, loss and backward for each subdivision of the batch, then the update. */
#pragma once

#include "train/optimizer.h"

/* Fills the net's input and targets for a forward pass. Passes count from 0 over the whole run. */
typedef bool FillBatch(void *context, int64_t pass, Error *error);

typedef struct {
    Net *net;
    Device *device;
    TrainSettings settings;
    Optimizer *optimizer;
    FillBatch *fill; /* Null trains on whatever the net's input and targets hold */
    void *context;
    int64_t steps;               /* taken so far */
    bool on_device;              /* it has newer weights and moments than the host */
    bool is_fed, feeding_failed; /* the next pass's batch has been filled and sent already, or could not be */
    Error feeding_error;
    Recording recordings[2][2]; /* of a pass, by whether it accumulates and whether it updates */
    int memory_moves;           /* the net's, when those were made */
} Stepper;

/* Makes the optimizer and plans the net, which must be allocated and have a loss. Close it either way. */
bool stepper_open(Stepper *stepper, Net *net, Device *device, const TrainSettings *settings, Error *error);
void stepper_close(Stepper *stepper);

/* Plans the net for training again, after it has been used for something else. */
bool stepper_plan(Stepper *stepper, Error *error);

typedef struct {
    double loss; /* the mean of the weighted sums over the batch, before the update */
    double rate;
    bool finite; /* the loss and every weight are */
} StepResult;

/* Fails when `fill` or the device does. From here on the host's weights and moments are out of date ... */
bool stepper_step(Stepper *stepper, StepResult *result, Error *error);
/* ... until this. The host may then change them, and use the net for something else. */
bool stepper_fetch(Stepper *stepper, Error *error);

/* The update alone, with the last step's gradients. */
bool stepper_update(Stepper *stepper, StepResult *result, Error *error);
