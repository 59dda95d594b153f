#include "tasks/task.h"

#include "base/memory.h"
#include "formats/json.h"

#include <stdlib.h>

json_t *output_json(const Model *model, int output, int row) {
    int64_t count = shape_sample_count(net_output_at(model->net, output).shape);
    float *values = allocate((size_t)count, sizeof *values);
    model_read_output(model, output, row, values);
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_measure(values[i]));
    free(values);
    return list;
}

json_t *evaluation_json(const Evaluation *evaluation) {
    json_t *object = json_pack("{s:I, s:o}", "samples", (json_int_t)evaluation->samples, "loss",
                               json_measure(evaluation->loss));
    for (int i = 0; i < evaluation->score_count; i++)
        json_object_set_new(object, evaluation->scores[i].name, json_measure(evaluation->scores[i].value));
    return object;
}

char *evaluation_text(const Evaluation *evaluation) {
    char *text = format_text("loss %.4f", evaluation->loss);
    for (int i = 0; i < evaluation->score_count; i++)
        append_text(&text, ", %s %.2f%%", evaluation->scores[i].name, 100 * evaluation->scores[i].value);
    return text;
}
