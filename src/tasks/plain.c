/* A net without a loss has no task: its output is plain values. It can only predict. */
#include "base/memory.h"
#include "formats/json.h"
#include "tasks/task.h"

#include <stdlib.h>

static bool check(const Model *model, Error *error) {
    (void)model;
    (void)error;
    return true;
}

static void predict(const Model *model, int row, const PredictionSettings *settings, json_t *result) {
    (void)settings;
    int64_t count = shape_sample_count(net_output_shape(model->net));
    float *values = allocate((size_t)count, sizeof *values);
    model_read_output(model, row, values);
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_measure(values[i]));
    json_object_set_new(result, "values", list);
    free(values);
}

const TaskType plain_task = {.check = check, .predict = predict};
