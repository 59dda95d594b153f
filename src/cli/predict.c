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
    TEXT_OPTION(PredictFlags, raw,
                .help = "folder for 0.npy, 1.npy, ...: the net's outputs, with a row for each result"),
    END_OPTIONS,
};

enum { MAX_LIST_BYTES = 1 << 30 };

/* What --raw writes of one of the net's outputs. */
typedef struct {
    char *path;
    bool is_input;
    float *rows; /* one for each result, in PyTorch's order */
} RawFile;

typedef struct {
    const Model *model;
    const PredictFlags *flags;
    bool json;
    int results, failures;
    RawFile *raw;
    int raw_count; /* 0 without --raw */
} Output;

static bool open_raw(Output *output, const char *folder, Error *error) {
    for (int index = 0; index < net_output_count(output->model->net); index++) {
        char *name = format_text("%d.npy", index);
        APPEND(output->raw, output->raw_count, (RawFile){path_join(folder, name)});
        free(name);
    }
    return folder_create(folder, error);
}

/* A failed input gets a row of NaN, so that rows and results stay in step. */
static void keep_raw_row(Output *output, int index, const Prediction *prediction) {
    RawFile *raw = &output->raw[index];
    if (prediction->sample <= 0 && paths_are_same(prediction->path, raw->path))
        raw->is_input = true;
    int64_t count = shape_sample_count(net_output_at(output->model->net, index).shape);
    raw->rows = grow_by_one(raw->rows, (size_t)output->results, (size_t)count * sizeof(float));
    float *row = raw->rows + output->results * count;
    if (!prediction->problem)
        model_read_output(output->model, index, prediction->row, row);
    for (int64_t i = 0; prediction->problem && i < count; i++)
        row[i] = NAN;
}

static bool write_raw(const Output *output, Error *error) {
    for (int index = 0; index < output->raw_count; index++)
        if (output->raw[index].is_input)
            return FAIL(error, "%s is one of the inputs; give --raw another folder", output->raw[index].path);
    for (int index = 0; index < output->raw_count; index++) {
        const RawFile *raw = &output->raw[index];
        Shape shape = net_output_at(output->model->net, index).shape;
        shape.sizes[0] = output->results;
        atomic_file_sweep(raw->path);
        if (!npy_write(raw->path, shape, raw->rows, error))
            return false;
    }
    return true;
}

/* Each output under its layer's name, or else its index. */
static json_t *outputs_json(const Model *model, int row) {
    json_t *outputs = json_object();
    for (int index = 0; index < net_output_count(model->net); index++) {
        NetOutput output = net_output_at(model->net, index);
        char *name = output.name ? format_text("%s", output.name) : format_text("%d", output.layer);
        json_object_set_new(outputs, name, output_json(model, index, row));
        free(name);
    }
    return outputs;
}

static void print_values(const json_t *values) {
    for (size_t i = 0; i < json_array_size(values); i++)
        printf("%s %.7g", i ? "" : ":", json_real_value(json_array_get(values, i)));
    putchar('\n');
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
    print_values(json_object_get(result, "values"));
    const char *name = nullptr;
    json_t *values = nullptr;
    json_object_foreach(json_object_get(result, "outputs"), name, values) {
        printf("  %s", name);
        print_values(values);
    }
}

static void handle_prediction(void *context, const Prediction *prediction) {
    Output *output = context;
    for (int index = 0; index < output->raw_count; index++)
        keep_raw_row(output, index, prediction);
    output->results++;
    json_t *result = json_pack("{s:o, s:o*}", "input", json_text(prediction->path), "sample",
                               prediction->sample >= 0 ? json_integer(prediction->sample) : nullptr);
    if (prediction->problem) {
        output->failures++;
        fflush(stdout); /* keeps the order when both streams go to one place */
        print_message(prediction->problem);
        json_object_set_new(result, "error", json_text(prediction->problem));
    } else {
        PredictionSettings settings = {.top = output->flags->top};
        output->model->task->predict(output->model, prediction->row, &settings, result);
        if (net_output_count(output->model->net) > 1)
            json_object_set_new(result, "outputs", outputs_json(output->model, prediction->row));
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
    Predictor *predictor = predictor_create(
        model, invocation->device, prediction_batch(model, invocation->device), handle_prediction, output);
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
    bool done = model && (!flags->raw || open_raw(&output, flags->raw, error)) &&
                predict_all(model, &output, invocation, error) &&
                (output.failures == output.results || write_raw(&output, error));
    for (int index = 0; index < output.raw_count; index++) {
        free(output.raw[index].rows);
        free(output.raw[index].path);
    }
    free(output.raw);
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
