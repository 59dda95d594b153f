#include "cuda/nvidia/passes.h"

#include "support/testing.h"

#include "tasks/task.h"
#include "train/settings.h"

void queue_passes(const char *path, Device *device) {
    Error error;
    Config *config = config_load(path, &error);
    assert_succeeds(config, error);
    Model *model = model_create(config, nullptr, device, &error);
    assert_succeeds(model, error);
    TrainSettings settings;
    assert_succeeds(train_settings_read(model->config->sections, &settings, &error), error);
    assert_succeeds(net_allocate(model->net, &error), error);
    Pass pass = {.scored = true};
    assert_succeeds(net_plan(model->net, NET_TRAIN, settings_pass_size(&settings), &error), error);
    net_queue_forward(model->net, &pass);
    net_queue_backward(model->net, &pass);
    assert_succeeds(net_plan(model->net, NET_PREDICT, 1, &error), error);
    net_queue_forward(model->net, &pass);
    assert_succeeds(net_wait(model->net, &error), error);
    model_destroy(model);
}
