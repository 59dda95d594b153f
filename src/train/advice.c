#include "train/advice.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_VALIDATION_SAMPLES = 20 };

static void advise_on_classes(const Dataset *dataset) {
    int *sizes = dataset_class_sizes(dataset), empty = 0, first = 0;
    for (int label = 0; label < dataset->classes.count; label++)
        if (sizes[label] == 0 && empty++ == 0)
            first = label;
    free(sizes);
    if (empty > 0)
        notice("%s: no training samples for %d of the %d classes, such as '%s'; labels count from 0, with no "
               "gaps",
               dataset->path, empty, dataset->classes.count, dataset->classes.items[first]);
}

static void advise_on_validation(const Run *run) {
    int count = run->dataset->splits[SPLIT_VALIDATION].count;
    if (count == 0 && run->data_settings.validation > 0)
        notice("there are too few samples to hold out validation=%g of them, so the last model counts as the "
               "best",
               run->data_settings.validation);
    else if (count > 0 && count < FEW_VALIDATION_SAMPLES)
        notice(
            "validation has so few samples (%d) that the best model is partly luck; try last.safetensors too",
            count);
}

/* Darknet's default activation is logistic, which is easily left in place on the last layer. */
static void advise_on_scores(const Model *model) {
    for (int index = 1; index < net_layer_count(model->net); index++) {
        const char *before = net_layer_report(model->net, index - 1).type;
        const Section *section = &model->config->sections[index];
        bool has_default = strcmp(before, "connected") == 0 || strcmp(before, "convolutional") == 0;
        if (has_default && !section_find(section, "activation") &&
            strcmp(net_layer_report(model->net, index).type, "softmax") == 0)
            notice("%s:%d: this [%s] is logistic by default, which keeps [softmax] from ever being sure; add "
                   "activation=linear",
                   section->place.file, section->place.line, before);
    }
}

void advise_on(const Run *run) {
    const TrainSettings *settings = &run->stepper.settings;
    train_settings_report_idle(&run->model->config->sections[0], settings);
    advise_on_classes(run->dataset);
    advise_on_validation(run);
    advise_on_scores(run->model);
    if (settings->epochs > settings->max_batches)
        notice("batch=%d is more than the %d training samples, so %d epochs are only %d steps; lower it, or "
               "give max_batches",
               settings->batch, (int)run_samples(run), settings->epochs, settings->max_batches);
}
