#include "tasks/feed.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "data/array.h"
#include "data/source.h"
#include "tasks/infer.h"
#include "tasks/room.h"

#include <stdlib.h>
#include <string.h>

static const char Y[] = "y";

Dataset *feed_open_data(const Config *config, bool unlabelled, const char *path, Error *error) {
    ArrayRequest request = {.unlabelled = unlabelled};
    if (unlabelled)
        names_add(&request.names, Y);
    for (int i = 1; i < config->section_count; i++) {
        const Entry *name = section_find(&config->sections[i], "name");
        if (name)
            names_add(&request.names, name->value);
    }
    Dataset *dataset = dataset_open_for(path, &request, error);
    names_free(&request.names);
    return dataset;
}

static Shape one_sample(Shape shape) {
    shape.sizes[0] = 1;
    return shape;
}

static Place place_of(const Model *model, int layer) {
    return model->config->sections[layer + 1].place;
}

/* ---- Further inputs ---- */

static bool takes_as_pictures(NetInput input, const Npy *array) {
    return array_holds_pictures(array) && input.shape.channels_last && !input.indices;
}

static Preprocessing preprocessing_for(const Model *model, NetInput input) {
    Preprocessing preprocessing = model->preprocessing;
    if (shape_channels(input.shape) != shape_channels(preprocessing.input))
        preprocessing.mean.count = preprocessing.std.count = 0;
    preprocessing.input = one_sample(input.shape);
    preprocessing.pictures = true;
    return preprocessing;
}

bool feed_check_input(const Model *model, int input, const Npy *array, Error *error) {
    NetInput port = net_input_at(model->net, input);
    Preprocessing preprocessing = preprocessing_for(model, port);
    if (takes_as_pictures(port, array))
        return preprocess_check_array(&preprocessing, array, error);
    return array_fits(array, preprocessing.input) ||
           FAIL_AT(error, ((Place){array->path, 0}),
                   "the array's shape is %s, but the input '%s' takes N samples of %s",
                   npy_shape_text(array).text, port.name, shape_text(port.shape).text);
}

bool feed_read_input(const Model *model, int input, const Npy *array, int sample, int row, Error *error) {
    NetInput port = net_input_at(model->net, input);
    float *values = port.values + row * shape_sample_count(port.shape);
    if (!takes_as_pictures(port, array))
        return array_read_values(array, sample, one_sample(port.shape), values, error);
    Preprocessing preprocessing = preprocessing_for(model, port);
    return preprocess_array(&preprocessing, array, sample, values, error);
}

/* ---- Which array goes where ---- */

/* The name of the array that a loss takes, or null for the labels. */
static const char *targets_name(const Model *model, const Dataset *dataset, NetOutput loss) {
    if (loss.name && strcmp(loss.name, Y) != 0 && dataset_find_array(dataset, loss.name))
        return loss.name;
    return model->classes.count > 0 ? nullptr : Y;
}

static const Npy *find_array(const Dataset *dataset, const char *name, const Sample *sample) {
    return dataset_array_of(dataset, dataset_find_array(dataset, name), sample);
}

/* All of a split's samples come from one file. */
static const Npy *require_array(const Model *model, const Loader *loader, const char *name, int layer,
                                Error *error) {
    const Sample *sample = loader_split(loader)->samples;
    const Npy *array = find_array(loader_dataset(loader), name, sample);
    if (array)
        return array;
    const char *samples = sample->source->array.path;
    char *path = samples && path_has_extension(samples, ".npy") ? array_sibling_path(samples, name) : nullptr;
    error_set(error, place_of(model, layer), "the data has nothing for this layer; it needs %s",
              path ? path : "a folder of .npy arrays");
    free(path);
    return nullptr;
}

static bool check_labels(const Model *model, NetOutput loss, Error *error) {
    int classes = model->classes.count;
    return (shape_sample_count(loss.target_shape) == classes &&
            shape_channels(loss.target_shape) == classes) ||
           FAIL_AT(error, place_of(model, loss.layer),
                   "this loss takes targets of %s, and the labels are one value for each of %d classes; "
                   "make it fit them, or give it a name= and the data NAME_train.npy",
                   shape_text(loss.target_shape).text, classes);
}

static bool check_targets(const Model *model, const Loader *loader, NetOutput loss, const char *name,
                          Error *error) {
    if (model->classes.count > 0 && loss.layer == net_layer_count(model->net) - 1)
        return FAIL_AT(
            error, place_of(model, loss.layer),
            "a classifier's last layer takes the labels, and not the array '%s'; move this loss up", name);
    const Npy *array = require_array(model, loader, name, loss.layer, error);
    return array &&
           (array_fits_targets(array, loss.target_shape) ||
            FAIL_AT(error, place_of(model, loss.layer), "this loss takes N targets of %s, but %s is %s",
                    shape_text(loss.target_shape).text, array->path, npy_shape_text(array).text));
}

bool feed_check(const Model *model, const Loader *loader, const Augmentation *augmentation, Error *error) {
    const Net *net = model->net;
    bool reads_arrays = net_input_count(net) > 1;
    for (int i = 1; i < net_input_count(net); i++) {
        NetInput input = net_input_at(net, i);
        const Npy *array = require_array(model, loader, input.name, input.layer, error);
        if (!array || !feed_check_input(model, i, array, error))
            return false;
    }
    for (int i = 0; i < net_output_count(net); i++) {
        NetOutput output = net_output_at(net, i);
        if (!output.is_loss)
            continue;
        const char *name = targets_name(model, loader_dataset(loader), output);
        if (name ? !check_targets(model, loader, output, name, error) : !check_labels(model, output, error))
            return false;
        reads_arrays |= name != nullptr;
    }
    bool mixes = augmentation && (augmentation->mixup > 0 || augmentation->cutmix || augmentation->mosaic);
    return !(mixes && reads_arrays) ||
           FAIL_AT(error, place_of(model, -1),
                   "mixup, cutmix and mosaic mix only x and class labels, and this "
                   "net takes other arrays; turn them off");
}

/* ---- Batches ---- */

/* As in darknet, the true class keeps 1 - eps, and the others share eps. Mixed targets stay mixed. */
static void smooth_labels(float *targets, int rows, int classes, float eps) {
    if (eps == 0 || classes < 2)
        return;
    float share = eps / (float)(classes - 1);
    for (int64_t i = 0; i < (int64_t)rows * classes; i++)
        targets[i] = targets[i] * (1 - eps) + (1 - targets[i]) * share;
}

static const Sample *sample_in_row(const Loader *loader, const Batch *batch, int row) {
    return &loader_split(loader)->samples[batch->samples[row]];
}

static bool fill_input(const Model *model, const Loader *loader, const Batch *batch, int input,
                       Error *error) {
    const Npy *array = find_array(loader_dataset(loader), net_input_at(model->net, input).name,
                                  loader_split(loader)->samples);
    for (int row = 0; row < batch->count; row++)
        if (!feed_read_input(model, input, array, sample_in_row(loader, batch, row)->index, row, error))
            return false;
    return true;
}

static bool fill_targets(const Model *model, const Loader *loader, const Batch *batch, NetOutput loss,
                         Error *error) {
    const char *name = targets_name(model, loader_dataset(loader), loss);
    int64_t count = shape_sample_count(loss.target_shape);
    if (!name) {
        if (batch->targets && loss.targets != batch->targets)
            memcpy(loss.targets, batch->targets, (size_t)(batch->count * count) * sizeof(float));
        return true;
    }
    const Npy *array = find_array(loader_dataset(loader), name, loader_split(loader)->samples);
    for (int row = 0; row < batch->count; row++)
        if (!array_read_targets(array, sample_in_row(loader, batch, row)->index,
                                one_sample(loss.target_shape), loss.targets + row * count, error))
            return false;
    return true;
}

/* The caller frees its `samples`. */
static Batch planned_batch(const Model *model, const Loader *loader) {
    int size = shape_batch(net_input_shape(model->net));
    return (Batch){.inputs =
                       loader_device_bytes(loader) ? net_device_input(model->net) : net_input(model->net),
                   .targets = model->classes.count > 0 ? net_targets(model->net) : nullptr,
                   .samples = allocate((size_t)size, sizeof(int)),
                   .size = size};
}

bool feed_check_indices(const Model *model, int row, Error *error) {
    for (int i = 0; i < net_input_count(model->net); i++) {
        NetInput input = net_input_at(model->net, i);
        int64_t count = input.indices ? shape_sample_count(input.shape) : 0;
        for (const float *value = input.values + row * count; value < input.values + (row + 1) * count;
             value++)
            if (*value >= (float)input.indices || *value != floorf(*value))
                return FAIL_AT(error, place_of(model, input.layer),
                               "indices=%d stands for whole numbers below that, but the data has %g",
                               input.indices, *value);
    }
    return true;
}

static bool fill(const Model *model, Loader *loader, int64_t position, float smoothing, Batch *batch,
                 Error *error) {
    bool filled = loader_fill(loader, position, batch, error);
    if (batch->targets)
        smooth_labels(batch->targets, batch->count, model->classes.count, smoothing);
    for (int i = 1; filled && i < net_input_count(model->net); i++)
        filled = fill_input(model, loader, batch, i, error);
    for (int row = 0; filled && row < batch->count; row++)
        filled = feed_check_indices(model, row, error);
    for (int i = 0; filled && i < net_output_count(model->net); i++) {
        NetOutput output = net_output_at(model->net, i);
        filled = !output.is_loss || fill_targets(model, loader, batch, output, error);
    }
    return filled;
}

/* Indices are checked on the host, and are so few that they stream fast enough. */
bool feed_move_to_device(const Model *model, Loader *loader, Device *device, int batch, Error *error) {
    return !device->accelerator || net_input_at(model->net, 0).indices ||
           loader_move_to_device(loader, device, batch, room_left(device) / 2, error);
}

bool feed_fill_batch(Model *model, Loader *loader, int64_t position, Error *error) {
    Batch batch = planned_batch(model, loader);
    bool filled = fill(model, loader, position, model->settings.label_smooth_eps, &batch, error);
    free(batch.samples);
    return filled;
}

/* A single 1 among zeros suits every kind of loss. */
void feed_invent_targets(Model *model, uint64_t seed) {
    Random random = random_stream(seed, RANDOM_SYNTHETIC, 1);
    for (int i = 0; i < net_output_count(model->net); i++) {
        NetOutput output = net_output_at(model->net, i);
        if (!output.is_loss)
            continue;
        int64_t count = shape_sample_count(output.target_shape);
        memset(output.targets, 0, (size_t)shape_count(output.target_shape) * sizeof(float));
        for (int64_t row = 0; row < shape_batch(output.target_shape); row++)
            output.targets[row * count + random_below(&random, count)] = 1;
    }
}

bool feed_evaluate(Model *model, const EvaluationSetup *setup, Scorer *scorer, Evaluation *evaluation,
                   Error *error) {
    int total = setup->split->count;
    if (!net_plan(model->net, NET_PREDICT, CLAMP(total, 1, setup->batch), error))
        return false;
    Batch batch = planned_batch(model, setup->loader);
    bool loaded = true;
    for (int64_t position = 0; position < total; position += batch.size) {
        loaded = fill(model, setup->loader, position, 0, &batch, error) &&
                 infer(model, setup->loader, true, error);
        if (!loaded)
            break;
        for (int row = 0; row < batch.count; row++, evaluation->samples++) {
            evaluation->loss += net_total_loss(model->net, row);
            if (scorer)
                scorer(model, row, sample_in_row(setup->loader, &batch, row), evaluation->scores);
        }
        if (setup->proceed && !setup->proceed(setup->context, MIN(position + batch.size, total), total))
            break;
    }
    free(batch.samples);
    double samples = (double)MAX(evaluation->samples, 1);
    evaluation->loss /= samples;
    for (int i = 0; i < evaluation->score_count; i++)
        evaluation->scores[i].value /= samples;
    return loaded;
}
