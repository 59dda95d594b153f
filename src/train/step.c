#include "train/step.h"

#include "train/schedule.h"

#include <math.h>

bool stepper_open(Stepper *stepper, Net *net, Device *device, const TrainSettings *settings, Error *error) {
    *stepper = (Stepper){.net = net, .settings = *settings};
    stepper->optimizer = optimizer_create(settings, net_parameters(net), device, error);
    return stepper->optimizer && stepper_plan(stepper, error);
}

void stepper_close(Stepper *stepper) {
    optimizer_destroy(stepper->optimizer);
    stepper->optimizer = NULL;
}

bool stepper_plan(const Stepper *stepper, Error *error) {
    return net_plan(stepper->net, NET_TRAIN, settings_pass_size(&stepper->settings), error);
}

bool stepper_step(Stepper *stepper, StepResult *result, Error *error) {
    const TrainSettings *settings = &stepper->settings;
    double total = 0;
    for (int part = 0; part < settings->subdivisions; part++) {
        int64_t index = stepper->steps * settings->subdivisions + part;
        if (stepper->fill && !stepper->fill(stepper->context, index, error))
            return false;
        Pass pass = {.scored = true,
                     .seed = (uint64_t)settings->seed,
                     .index = (uint64_t)index,
                     .loss_scale = 1 / (float)settings->batch,
                     .accumulate = part > 0};
        net_forward(stepper->net, &pass);
        for (int sample = 0; sample < settings_pass_size(settings); sample++)
            total += net_total_loss(stepper->net, sample);
        net_backward(stepper->net, &pass);
    }
    stepper->steps++;
    result->loss = total / settings->batch;
    result->rate = schedule_rate(settings, stepper->steps);
    result->finite = optimizer_update(stepper->optimizer, stepper->steps, result->rate) && isfinite(total);
    return true;
}
