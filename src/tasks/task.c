#include "tasks/task.h"

#include "base/memory.h"
#include "formats/json.h"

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
