#include "train/step.h"

#include "tasks/room.h"
#include "train/schedule.h"

#include <math.h>

bool stepper_open(Stepper *stepper, Net *net, Device *device, const TrainSettings *settings, Error *error) {
    *stepper = (Stepper){.net = net, .device = device, .settings = *settings};
    stepper->optimizer = optimizer_create(settings, net_parameters(net), device, error);
    return stepper->optimizer &&
           room_check_training(net, device, settings->batch, settings->subdivisions, error) &&
           stepper_plan(stepper, error);
}

static void forget_passes(Stepper *stepper) {
    for (int accumulates = 0; accumulates < 2; accumulates++)
        for (int updates = 0; updates < 2; updates++)
            device_forget(stepper->device, &stepper->recordings[accumulates][updates]);
}

void stepper_close(Stepper *stepper) {
    forget_passes(stepper);
    optimizer_destroy(stepper->optimizer);
    stepper->optimizer = nullptr;
}

bool stepper_plan(Stepper *stepper, Error *error) {
    stepper->is_fed = false;
    if (!net_plan(stepper->net, NET_TRAIN, settings_pass_size(&stepper->settings), error))
        return false;
    if (stepper->memory_moves != net_memory_moves(stepper->net))
        forget_passes(stepper);
    stepper->memory_moves = net_memory_moves(stepper->net);
    return true;
}

bool stepper_fetch(Stepper *stepper, Error *error) {
    if (stepper->on_device) {
        net_fetch(stepper->net, CARGO_VALUES);
        device_fetch(stepper->device, optimizer_shipment(stepper->optimizer));
    }
    stepper->on_device = stepper->is_fed = false;
    return device_wait(stepper->device, error);
}

/* A failure is told only when that batch is due. */
static void feed(Stepper *stepper, int64_t pass) {
    stepper->feeding_failed |=
        stepper->fill && !stepper->fill(stepper->context, pass, &stepper->feeding_error);
    net_send(stepper->net, CARGO_BATCH);
    stepper->is_fed = true;
}

typedef struct {
    Stepper *stepper;
    Pass pass;
    bool updates;
} Work;

static void queue_pass(void *context) {
    const Work *work = context;
    Net *net = work->stepper->net;
    net_queue_forward(net, &work->pass);
    net_queue_backward(net, &work->pass);
    if (work->updates)
        optimizer_queue_update(work->stepper->optimizer);
    net_fetch(net, CARGO_LOSSES);
}

/* While an accelerator works on one batch, the host loads the next. */
static bool run_pass(Stepper *stepper, int part, Error *error) {
    const TrainSettings *settings = &stepper->settings;
    int64_t index = stepper->steps * settings->subdivisions + part;
    if (!stepper->is_fed) {
        feed(stepper, index);
        if (!device_wait(stepper->device, error))
            return false;
    }
    if (stepper->feeding_failed)
        return FAIL(error, "%s", stepper->feeding_error.message);
    Work work = {stepper,
                 {.scored = true,
                  .seed = (uint64_t)settings->seed,
                  .index = (uint64_t)index,
                  .loss_scale = 1 / (float)settings->batch,
                  .accumulate = part > 0},
                 .updates = part == settings->subdivisions - 1};
    net_draw_keys(stepper->net, &work.pass);
    net_replay(stepper->net, &stepper->recordings[part > 0][work.updates], queue_pass, &work);
    stepper->is_fed = !stepper->fill;
    bool is_last = work.updates && stepper->steps + 1 == settings->max_batches;
    if (stepper->fill && stepper->device->accelerator && !is_last)
        feed(stepper, index + 1);
    return device_wait(stepper->device, error);
}

static void start_step(Stepper *stepper, StepResult *result) {
    if (!stepper->on_device) {
        net_send(stepper->net, CARGO_VALUES);
        device_send(stepper->device, optimizer_shipment(stepper->optimizer));
    }
    stepper->on_device = true;
    *result = (StepResult){.rate = schedule_rate(&stepper->settings, stepper->steps + 1)};
    optimizer_set_step(stepper->optimizer, stepper->steps + 1, result->rate);
}

static void end_step(Stepper *stepper, StepResult *result) {
    stepper->steps++;
    result->finite = optimizer_is_finite(stepper->optimizer) && isfinite(result->loss);
}

bool stepper_step(Stepper *stepper, StepResult *result, Error *error) {
    const TrainSettings *settings = &stepper->settings;
    start_step(stepper, result);
    for (int part = 0; part < settings->subdivisions; part++) {
        if (!run_pass(stepper, part, error))
            return false;
        for (int sample = 0; sample < settings_pass_size(settings); sample++)
            result->loss += net_total_loss(stepper->net, sample);
    }
    result->loss /= settings->batch;
    end_step(stepper, result);
    return true;
}

bool stepper_update(Stepper *stepper, StepResult *result, Error *error) {
    start_step(stepper, result);
    optimizer_queue_update(stepper->optimizer);
    if (!device_wait(stepper->device, error))
        return false;
    end_step(stepper, result);
    return true;
}
