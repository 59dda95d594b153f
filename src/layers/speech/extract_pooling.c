/* Kaldi's statistics pooling: the means, and perhaps the deviations, of listed windows of frames. */
#include "layers/long_lists.h"

#include <stdlib.h>

enum { MAX_TIME = 1 << 24 };

typedef struct {
    FramePooling job;
    const char *input_time_range, *output_time_range, *input_indexes, *forward_indexes, *counts,
        *output_indexes;
    int modulus, num_log_count;
    bool include_variance;
    float variance_floor;
    bool leaves_gaps;
} ExtractPooling;

static const Option options[] = {
    TEXT_OPTION(ExtractPooling, input_time_range, .fallback_help = "from 0",
                .help = "the times of the first input frame and the last"),
    TEXT_OPTION(ExtractPooling, input_indexes, .fallback_help = "every frame's",
                .help = "the times of the frames that windows are made of"),
    TEXT_OPTION(ExtractPooling, forward_indexes, .fallback_help = "one window of them all",
                .help = "for each window, where it starts in input_indexes and where it has ended"),
    TEXT_OPTION(ExtractPooling, counts, .fallback_help = "their lengths",
                .help = "for each window, what its sums are divided by"),
    TEXT_OPTION(ExtractPooling, output_indexes, .fallback_help = "0, modulus, ...",
                .help = "for each window, the time of its first output frame"),
    TEXT_OPTION(ExtractPooling, output_time_range, .fallback_help = "what the windows fill",
                .help = "the times of the first output frame and the last; frames without a window are 0"),
    INT_OPTION(ExtractPooling, modulus, .fallback = 1, .min = 1, .max = MAX_TIME,
               .help = "output frames that each window fills"),
    INT_OPTION(ExtractPooling, num_log_count, .max = MAX_CHANNELS,
               .help = "starts each output with this many copies of the count's logarithm"),
    FLAG_OPTION(ExtractPooling, include_variance, .help = "follows the means with the deviations"),
    FLOAT_OPTION(ExtractPooling, variance_floor, .fallback = 1e-10, .help = "the least variance"),
    END_OPTIONS,
};

/* ---- The lists ---- */

typedef enum { INPUT_RANGE, TIMES, BOUNDS, COUNTS, OUTPUT_TIMES, OUTPUT_RANGE, LISTS } ListName;

static const char *const keys[] = {"input_time_range", "input_indexes",  "forward_indexes",
                                   "counts",           "output_indexes", "output_time_range"};

typedef struct {
    const Layer *layer;
    Error *error;
    LongList all[LISTS];
} Lists;

#define REFUSE(lists, name, format, ...) \
    FAIL_AT((lists)->error, layer_place((lists)->layer, keys[name]), "%s= " format, keys[name], __VA_ARGS__)

static double item_or(const Lists *lists, ListName name, int index, double usual) {
    return index < lists->all[name].count ? lists->all[name].items[index] : usual;
}

static bool read_list(Lists *lists, ListName name) {
    LongList *list = &lists->all[name];
    if (!layer_read_long_list(lists->layer, keys[name], list, lists->error))
        return false;
    for (const double *item = list->items; item && item < list->items + list->count; item++)
        if (fabs(*item) > MAX_TIME || (name == COUNTS ? *item < FLT_MIN : *item != floor(*item)))
            return REFUSE(lists, name, "has %g, and takes %s numbers up to %d", *item,
                          name == COUNTS ? "positive" : "whole", MAX_TIME);
    return true;
}

static int window_count(const Lists *lists) {
    return MAX(lists->all[BOUNDS].count / 2, 1);
}

static bool read_lists(Lists *lists) {
    for (ListName name = 0; name < LISTS; name++)
        if (!read_list(lists, name))
            return false;
    int windows = window_count(lists);
    const int lengths[LISTS] = {2, lists->all[TIMES].count, 2 * windows, windows, windows, 2};
    for (ListName name = 0; name < LISTS; name++)
        if (lists->all[name].count != 0 && lists->all[name].count != lengths[name])
            return REFUSE(lists, name, "has %d numbers, and needs %d", lists->all[name].count, lengths[name]);
    return true;
}

/* ---- The table: the windows, and then the list of frames. Without one, these only check and measure ---- */

static int listed_frames(const Lists *lists, const FramePooling *job) {
    return lists->all[TIMES].count ? lists->all[TIMES].count : job->input_frames;
}

static bool list_frames(const Lists *lists, const FramePooling *job, int32_t *frames) {
    double start = item_or(lists, INPUT_RANGE, 0, 0), last = start + job->input_frames - 1;
    if (item_or(lists, INPUT_RANGE, 1, last) != last)
        return REFUSE(lists, INPUT_RANGE, "must end at %.0f, since the input has %d frames", last,
                      job->input_frames);
    for (int index = 0; index < listed_frames(lists, job); index++) {
        double time = item_or(lists, TIMES, index, start + index);
        if (time < start || time > last)
            return REFUSE(lists, TIMES, "has %.0f, and the input's times are %.0f to %.0f", time, start,
                          last);
        if (frames)
            frames[index] = (int32_t)(time - start);
    }
    return true;
}

static double output_time(const Lists *lists, const ExtractPooling *self, int window) {
    return item_or(lists, OUTPUT_TIMES, window, (double)window * self->modulus);
}

static bool list_windows(const Lists *lists, ExtractPooling *self, FrameWindow *windows) {
    int count = window_count(lists), frames = listed_frames(lists, &self->job);
    double start = item_or(lists, OUTPUT_RANGE, 0, output_time(lists, self, 0));
    double end = item_or(lists, OUTPUT_RANGE, 1, output_time(lists, self, count - 1) + self->modulus - 1) + 1;
    double filled = 0;
    self->job.window_count = 0;
    for (int index = 0; index < count; index++) {
        double first = item_or(lists, BOUNDS, 2 * index, 0),
               stop = item_or(lists, BOUNDS, 2 * index + 1, frames);
        if (first < 0 || stop <= first || stop > frames)
            return REFUSE(lists, BOUNDS, "has the pair %.0f,%.0f; each must rise, from 0 up to %d", first,
                          stop, frames);
        double time = output_time(lists, self, index), n = item_or(lists, COUNTS, index, stop - first);
        if (index > 0 && time < output_time(lists, self, index - 1) + self->modulus)
            return REFUSE(lists, OUTPUT_TIMES, "must rise by at least the modulus, %d", self->modulus);
        double from = fmax(time, start), outputs = fmin(time + self->modulus, end) - from;
        if (outputs <= 0)
            continue;
        if (windows)
            windows[self->job.window_count] =
                (FrameWindow){(int32_t)first,   (int32_t)(stop - first), (int32_t)(from - start),
                              (int32_t)outputs, (float)(1 / n),          (float)log(n)};
        self->job.window_count++;
        filled += outputs;
    }
    self->job.output_frames = (int)CLAMP(end - start, 0, INT32_MAX);
    self->leaves_gaps = filled < end - start;
    return end > start || REFUSE(lists, OUTPUT_RANGE, "ends before %.0f, where it starts", start);
}

static bool make_table(const Layer *layer, FrameWindow *table, size_t *bytes, Error *error) {
    ExtractPooling *self = layer->state;
    Lists lists = {layer, error};
    bool made =
        read_lists(&lists) && list_windows(&lists, self, table) &&
        list_frames(&lists, &self->job, table ? (int32_t *)(table + self->job.window_count) : nullptr);
    *bytes = (size_t)self->job.window_count * sizeof *table +
             (size_t)listed_frames(&lists, &self->job) * sizeof(int32_t);
    for (ListName name = 0; name < LISTS; name++)
        free(lists.all[name].items);
    return made;
}

static void fill_table(const Layer *layer, void *table) {
    Error never;
    size_t bytes;
    make_table(layer, table, &bytes, &never);
}

/* ---- The layer ---- */

static bool setup(Layer *layer, const Setup *setup) {
    ExtractPooling *self = layer->state;
    if (!layer_check_rank(layer, setup, 3, MAX_RANK, "frames x features"))
        return false;
    layer_arrange_input(layer, setup, 0, false);
    layer->shape = layer->inputs[0]->shape;
    int *frames = &layer->shape.sizes[layer->shape.rank - 2], *features = frames + 1;
    self->job = (FramePooling){
        .sequences = (int)(shape_rows(layer->shape) / *frames),
        .input_frames = *frames,
        .features = *features,
        .log_counts = self->num_log_count,
        .deviations = self->include_variance,
        .variance_floor = self->variance_floor,
    };
    if (!make_table(layer, nullptr, &layer->table_bytes, setup->error))
        return false;
    if (pooled_features(&self->job) > MAX_TENSOR_VALUES)
        return FAIL_AT(setup->error, layer->section->place,
                       "[extract_pooling] would give frames past the limit of %d values", MAX_TENSOR_VALUES);
    *frames = self->job.output_frames;
    *features = (int)pooled_features(&self->job);
    return true;
}

static void run(const Layer *layer, const Call *call) {
    FramePooling job = ((const ExtractPooling *)layer->state)->job;
    job.windows = call->table;
    job.frames = (const int32_t *)(job.windows + job.window_count);
    job.input = call->inputs[0].data;
    job.output = call->output.data;
    job.output_gradient = call->output_gradient.data;
    job.input_gradient = call->input_gradients[0].data;
    call->backend->pool_frames(call->device, &job);
}

static void forward(const Layer *layer, const Call *call) {
    if (((const ExtractPooling *)layer->state)->leaves_gaps)
        call->backend->clear(call->device,
                             &(Clear){call->output.data, (size_t)shape_count(layer->shape) * sizeof(float)});
    run(layer, call);
}

const LayerType extract_pooling_layer = {
    .name = "extract_pooling",
    .summary = "the mean and the deviation of each feature over windows of frames, as in Kaldi",
    .options = options,
    .state_size = sizeof(ExtractPooling),
    .backward_needs_inputs = true,
    .backward_needs_output = true,
    .setup = setup,
    .fill_table = fill_table,
    .forward = forward,
    .backward = run,
};
