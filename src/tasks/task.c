#include "tasks/task.h"

#include "base/memory.h"
#include "formats/json.h"

#include <stdlib.h>

json_t *evaluation_json(const Evaluation *evaluation) {
    json_t *object = json_pack("{s:I, s:o}", "samples", (json_int_t)evaluation->samples, "loss",
                               json_measure(evaluation->loss));
    for (int i = 0; i < evaluation->score_count; i++)
        json_object_set_new(object, evaluation->scores[i].name, json_measure(evaluation->scores[i].value));
    return object;
}

char *evaluation_text(const Evaluation *evaluation) {
    char *text = format_text("loss %.4f", evaluation->loss);
    for (int i = 0; i < evaluation->score_count; i++) {
        const Score *score = &evaluation->scores[i];
        char *longer = format_text("%s, %s %.2f%%", text, score->name, 100 * score->value);
        free(text);
        text = longer;
    }
    return text;
}
