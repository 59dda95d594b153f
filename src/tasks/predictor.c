#include "tasks/predictor.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

/* One row of the next batch. */
typedef struct {
    char *path;
    Npy array; /* shared by its samples; unused for an image */
    int sample;
    bool closes_array, failed;
    Error problem;
} Slot;

struct Predictor {
    Model *model;
    Pool *pool;
    PredictionHandler *handler;
    void *context;
    Slot *slots;
    int capacity, queued, planned;
};

Predictor *predictor_create(Model *model, Pool *pool, int batch, PredictionHandler *handler, void *context) {
    Predictor *predictor = allocate(1, sizeof *predictor);
    *predictor =
        (Predictor){model, pool, handler, context, allocate((size_t)batch, sizeof(Slot)), .capacity = batch};
    return predictor;
}

static void clear_slots(Predictor *predictor) {
    for (Slot *slot = predictor->slots; slot < predictor->slots + predictor->queued; slot++) {
        free(slot->path);
        if (slot->closes_array)
            npy_close(&slot->array);
    }
    predictor->queued = 0;
}

void predictor_destroy(Predictor *predictor) {
    clear_slots(predictor);
    free(predictor->slots);
    free(predictor);
}

static void load_slot(void *context, int row, int thread) {
    (void)thread;
    Predictor *predictor = context;
    Slot *slot = &predictor->slots[row];
    const Preprocessing *preprocessing = &predictor->model->preprocessing;
    int64_t count = shape_sample_count(preprocessing->input);
    float *input = net_input(predictor->model->net) + row * count;
    if (!slot->failed)
        slot->failed = slot->sample < 0 ? !preprocess_file(preprocessing, slot->path, input, &slot->problem)
                                        : !preprocess_array(preprocessing, &slot->array, slot->sample, input,
                                                            &slot->problem);
    if (slot->failed)
        memset(input, 0, (size_t)count * sizeof *input);
}

static void hand_over(Predictor *predictor, int row) {
    Slot *slot = &predictor->slots[row];
    const Net *net = predictor->model->net;
    int64_t count = shape_sample_count(net_output_shape(net));
    if (!slot->failed && !all_finite(net_output(net) + row * count, count)) {
        slot->failed = true;
        error_set(&slot->problem, (Place){slot->path, 0}, "the net's output is not finite");
    }
    Prediction prediction = {slot->path, slot->sample, row, slot->failed ? slot->problem.message : NULL};
    predictor->handler(predictor->context, &prediction);
}

bool predictor_flush(Predictor *predictor, Error *error) {
    Net *net = predictor->model->net;
    if (predictor->queued == 0)
        return true;
    if (predictor->queued != predictor->planned && !net_plan(net, NET_PREDICT, predictor->queued, error))
        return false;
    predictor->planned = predictor->queued;
    pool_run(predictor->pool, predictor->queued, load_slot, predictor);
    net_forward(net, &(Pass){0});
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

static bool add_array(Predictor *predictor, const char *path, Error *error) {
    Slot slot = {.sample = -1};
    if (!npy_open(&slot.array, path, &slot.problem) ||
        !preprocess_check_array(&predictor->model->preprocessing, &slot.array, &slot.problem)) {
        slot.failed = slot.closes_array = true;
        return enqueue(predictor, path, &slot, error);
    }
    bool running = true;
    for (slot.sample = 0; running && !slot.closes_array; slot.sample++) {
        slot.closes_array = slot.sample == slot.array.sizes[0] - 1;
        running = enqueue(predictor, path, &slot, error);
    }
    if (!slot.closes_array)
        npy_close(&slot.array);
    return running;
}

static bool add_folder(Predictor *predictor, const char *path, Error *error) {
    Slot slot = {.sample = -1};
    Names images = {0};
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
