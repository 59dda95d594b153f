#include "tasks/predictor.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "data/array.h"
#include "tasks/feed.h"
#include "tasks/infer.h"

#include <stdlib.h>
#include <string.h>

/* One row of the next batch. */
typedef struct {
    char *path;
    Npy *arrays; /* one for each of the net's inputs, shared by their samples; null for an image */
    int sample;
    bool closes_arrays, failed;
    Error problem;
} Slot;

struct Predictor {
    Model *model;
    Device *device;
    PredictionHandler *handler;
    void *context;
    Slot *slots;
    int capacity, queued, planned;
};

Predictor *predictor_create(Model *model, Device *device, int batch, PredictionHandler *handler,
                            void *context) {
    Predictor *predictor = allocate(1, sizeof *predictor);
    *predictor = (Predictor){
        model, device, handler, context, allocate((size_t)batch, sizeof(Slot)), .capacity = batch};
    return predictor;
}

static void close_arrays(const Predictor *predictor, Npy *arrays) {
    for (int input = 0; input < net_input_count(predictor->model->net); input++)
        npy_close(&arrays[input]);
    free(arrays);
}

static void clear_slots(Predictor *predictor) {
    for (Slot *slot = predictor->slots; slot < predictor->slots + predictor->queued; slot++) {
        free(slot->path);
        if (slot->closes_arrays)
            close_arrays(predictor, slot->arrays);
    }
    predictor->queued = 0;
}

void predictor_destroy(Predictor *predictor) {
    clear_slots(predictor);
    free(predictor->slots);
    free(predictor);
}

static bool read_slot(const Model *model, const Slot *slot, int row, Error *error) {
    const Preprocessing *preprocessing = &model->preprocessing;
    float *first = net_input(model->net) + row * shape_sample_count(preprocessing->input);
    int inputs = net_input_count(model->net);
    if (!slot->arrays && inputs > 1)
        return FAIL_AT(error, ((Place){slot->path, 0}), "the net has %d inputs, so it takes only .npy arrays",
                       inputs);
    if (!slot->arrays)
        return preprocess_file(preprocessing, slot->path, first, error);
    bool read = preprocess_array(preprocessing, slot->arrays, slot->sample, first, error);
    for (int input = 1; read && input < inputs; input++)
        read = feed_read_input(model, input, &slot->arrays[input], slot->sample, row, error);
    return read && feed_check_indices(model, row, error);
}

static void load_slot(void *context, int row, [[maybe_unused]] int thread) {
    Predictor *predictor = context;
    Slot *slot = &predictor->slots[row];
    slot->failed = slot->failed || !read_slot(predictor->model, slot, row, &slot->problem);
    for (int index = 0; slot->failed && index < net_input_count(predictor->model->net); index++) {
        NetInput input = net_input_at(predictor->model->net, index);
        int64_t count = shape_sample_count(input.shape);
        memset(input.values + row * count, 0, (size_t)count * sizeof(float));
    }
}

static bool outputs_are_finite(const Net *net, int row) {
    bool finite = true;
    for (int index = 0; index < net_output_count(net); index++) {
        NetOutput output = net_output_at(net, index);
        int64_t count = shape_sample_count(output.shape);
        finite &= all_finite(output.values + row % shape_batch(output.shape) * count, count);
    }
    return finite;
}

static void hand_over(Predictor *predictor, int row) {
    Slot *slot = &predictor->slots[row];
    if (!slot->failed && !outputs_are_finite(predictor->model->net, row)) {
        slot->failed = true;
        error_set(&slot->problem, (Place){slot->path, 0}, "the net's output is not finite");
    }
    Prediction prediction = {slot->path, slot->sample, row, slot->failed ? slot->problem.message : nullptr};
    predictor->handler(predictor->context, &prediction);
}

/* An accelerator runs some idle rows sooner than it makes its plans for another batch size. */
static bool plan_batch(Predictor *predictor, Error *error) {
    int rows = predictor->queued;
    if (rows == predictor->planned || (rows < predictor->planned && predictor->device->accelerator))
        return true;
    if (!net_plan(predictor->model->net, NET_PREDICT, rows, error))
        return false;
    predictor->planned = rows;
    return true;
}

bool predictor_flush(Predictor *predictor, Error *error) {
    if (predictor->queued == 0)
        return true;
    if (!plan_batch(predictor, error))
        return false;
    pool_run(predictor->device->pool, predictor->queued, load_slot, predictor);
    if (!infer(predictor->model, nullptr, false, error))
        return false;
    for (int row = 0; row < predictor->queued; row++)
        hand_over(predictor, row);
    clear_slots(predictor);
    return true;
}

static bool enqueue(Predictor *predictor, const char *path, const Slot *slot, Error *error) {
    predictor->slots[predictor->queued] = *slot;
    predictor->slots[predictor->queued++].path = format_text("%s", path);
    return predictor->queued < predictor->capacity || predictor_flush(predictor, error);
}

static bool open_further_array(const Model *model, int input, Npy *arrays, Error *error) {
    const char *name = net_input_at(model->net, input).name;
    char *path = array_sibling_path(arrays->path, name);
    if (!path)
        return FAIL_AT(error, ((Place){arrays->path, 0}),
                       "the net has the input '%s' too; name the files like x_new.npy and %s_new.npy, and "
                       "give the first",
                       name, name);
    Npy *array = &arrays[input];
    bool opened = npy_open(array, path, error);
    free(path);
    if (opened && array->sizes[0] != arrays->sizes[0])
        return FAIL_AT(error, ((Place){array->path, 0}), "it has %d rows, but %s has %d samples",
                       array->sizes[0], arrays->path, arrays->sizes[0]);
    return opened && feed_check_input(model, input, array, error);
}

static bool open_arrays(const Model *model, const char *path, Npy *arrays, Error *error) {
    bool opened =
        npy_open(arrays, path, error) && preprocess_check_array(&model->preprocessing, arrays, error);
    for (int input = 1; opened && input < net_input_count(model->net); input++)
        opened = open_further_array(model, input, arrays, error);
    return opened;
}

static bool add_array(Predictor *predictor, const char *path, Error *error) {
    Slot slot = {.arrays = allocate((size_t)net_input_count(predictor->model->net), sizeof(Npy)),
                 .sample = -1};
    if (!open_arrays(predictor->model, path, slot.arrays, &slot.problem)) {
        slot.failed = slot.closes_arrays = true;
        return enqueue(predictor, path, &slot, error);
    }
    preprocess_report_unscaled(&predictor->model->preprocessing, slot.arrays);
    bool running = true;
    for (slot.sample = 0; running && !slot.closes_arrays; slot.sample++) {
        slot.closes_arrays = slot.sample == slot.arrays->sizes[0] - 1;
        running = enqueue(predictor, path, &slot, error);
    }
    if (!slot.closes_arrays)
        close_arrays(predictor, slot.arrays);
    return running;
}

static bool add_folder(Predictor *predictor, const char *path, Error *error) {
    Slot slot = {.sample = -1};
    Names images = {};
    slot.failed = !folder_find_images(path, &images, &slot.problem);
    if (!slot.failed && images.count == 0) {
        slot.failed = true;
        error_set(&slot.problem, (Place){path, 0}, "the folder holds no images");
    }
    bool running = !slot.failed || enqueue(predictor, path, &slot, error);
    slot.failed = false;
    for (int i = 0; running && i < images.count; i++)
        running = enqueue(predictor, images.items[i], &slot, error);
    names_free(&images);
    return running;
}

bool predictor_add(Predictor *predictor, const char *path, Error *error) {
    if (path_is_folder(path))
        return add_folder(predictor, path, error);
    if (path_has_extension(path, ".npy"))
        return add_array(predictor, path, error);
    return enqueue(predictor, path, &(Slot){.sample = -1}, error);
}
