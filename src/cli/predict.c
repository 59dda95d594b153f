/* nnc predict: what a model says about each input. */
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/json.h"
#include "tasks/model_store.h"
#include "tasks/predictor.h"
#include "tasks/task.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int top;
    const char *raw;
} PredictFlags;

static const Option flags_table[] = {
    INT_OPTION(PredictFlags, top, .fallback = 5, .min = 1,
               .help = "how many classes to show, the best first"),
    TEXT_OPTION(PredictFlags, raw, .help = "folder for 0.npy: the net's output, with a row for each result"),
    END_OPTIONS,
};

enum { MAX_LIST_BYTES = 1 << 30 };

typedef struct {
    const Model *model;
    const PredictFlags *flags;
    bool json;
    int results, failures;
    char *raw_path; /* NULL without --raw */
    bool raw_is_input;
    float *raw; /* a row for each result, in PyTorch's order */
} Output;

/* A failed input gets a row of NaN, so that rows and results stay in step. */
static void keep_raw_row(Output *output, const Prediction *prediction) {
    if (prediction->sample <= 0 && paths_are_same(prediction->path, output->raw_path))
        output->raw_is_input = true;
    int64_t count = shape_sample_count(net_output_shape(output->model->net));
    output->raw = grow_by_one(output->raw, (size_t)output->results, (size_t)count * sizeof(float));
    float *row = output->raw + output->results * count;
    if (!prediction->problem)
        model_read_output(output->model, prediction->row, row);
    for (int64_t i = 0; prediction->problem && i < count; i++)
        row[i] = NAN;
}

static bool write_raw(const Output *output, Error *error) {
    Shape shape = net_output_shape(output->model->net);
    shape.sizes[0] = output->results;
    if (output->raw_is_input)
        return FAIL(error, "%s is one of the inputs; give --raw another folder", output->raw_path);
    return npy_write(output->raw_path, shape, output->raw, error);
}

static void print_as_text(const Prediction *prediction, const json_t *result) {
    fputs(prediction->path, stdout);
    if (prediction->sample >= 0)
        printf("[%d]", prediction->sample);
    const json_t *classes = json_object_get(result, "classes");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *class = json_array_get(classes, i);
        printf("%s %s %.1f%%", i ? "," : ":", json_string_value(json_object_get(class, "name")),
               100 * json_real_value(json_object_get(class, "score")));
    }
    const json_t *values = json_object_get(result, "values");
    for (size_t i = 0; i < json_array_size(values); i++)
        printf("%s %.7g", i ? "" : ":", json_real_value(json_array_get(values, i)));
    putchar('\n');
}

static void handle_prediction(void *context, const Prediction *prediction) {
    Output *output = context;
    if (output->flags->raw)
        keep_raw_row(output, prediction);
    output->results++;
    json_t *result = json_pack("{s:o, s:o*}", "input", json_text(prediction->path), "sample",
                               prediction->sample >= 0 ? json_integer(prediction->sample) : NULL);
    if (prediction->problem) {
        output->failures++;
        fflush(stdout); /* keeps the order when both streams go to one place */
        print_message(prediction->problem);
        json_object_set_new(result, "error", json_text(prediction->problem));
    } else {
        PredictionSettings settings = {.top = output->flags->top};
        output->model->task->predict(output->model, prediction->row, &settings, result);
    }
    if (output->json)
        print_json(json_incref(result));
    else if (!prediction->problem)
        print_as_text(prediction, result);
    json_decref(result);
}

static bool add_listed(Predictor *predictor, Error *error) {
    Text list;
    if (!text_read(&list, stdin, "standard input", MAX_LIST_BYTES, error))
        return false;
    bool running = true;
    for (const char *line = text_next_line(&list); running && line && !ferror(stdout);
         line = text_next_line(&list))
        running = !*line || predictor_add(predictor, line, error);
    text_close(&list);
    return running;
}

static bool predict_all(Model *model, Output *output, const Invocation *invocation, Error *error) {
    Predictor *predictor =
        predictor_create(model, invocation->device->pool, prediction_batch(model, invocation->device),
                         handle_prediction, output);
    bool running = true;
    for (int i = 1; running && i < invocation->operand_count && !ferror(stdout); i++) {
        const char *input = invocation->operands[i];
        running =
            strcmp(input, "-") == 0 ? add_listed(predictor, error) : predictor_add(predictor, input, error);
    }
    running = running && predictor_flush(predictor, error);
    predictor_destroy(predictor);
    if (running && output->results == 0)
        return FAIL(error, "the list on standard input is empty");
    return running;
}

static int run(const Invocation *invocation, Error *error) {
    const PredictFlags *flags = invocation->flags;
    Model *model = model_load(invocation->operands[0], invocation->device, error);
    Output output = {.model = model, .flags = flags, .json = invocation->json};
    output.raw_path = flags->raw ? path_join(flags->raw, "0.npy") : NULL;
    bool done = model && (!flags->raw || folder_create(flags->raw, error)) &&
                predict_all(model, &output, invocation, error) &&
                (!flags->raw || output.failures == output.results || write_raw(&output, error));
    free(output.raw);
    free(output.raw_path);
    model_destroy(model);
    return done && output.failures == 0 ? STATUS_DONE : STATUS_FAILED;
}

const Command predict_command = {
    .name = "predict",
    .usage = "WEIGHTS INPUT ... [--top K] [--raw DIR]",
    .summary = "run a model on images, folders, .npy arrays, or a list on standard input (-)",
    .flags = flags_table,
    .flags_size = sizeof(PredictFlags),
    .min_operands = 2,
    .max_operands = INT_MAX,
    .run = run,
};
