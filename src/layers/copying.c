#include "layers/copying.h"

static void run(const Call *call, const Copy *job) {
    if (view_count(job->to_view) > 0)
        call->backend->copy(call->device, job);
}

void copy_view(const Call *call, const float *from, View from_view, float *to, View to_view) {
    run(call, &(Copy){from, from_view, to, to_view});
}

void add_view(const Call *call, const float *from, View from_view, float *to, View to_view) {
    Copy job = {from, from_view, .to_view = to_view, .accumulate = true};
    job.to = to;
    View repetitions = from_view;
    for (int axis = 0; axis < to_view.rank; axis++)
        if (to_view.strides[axis] == 0)
            job.from_view.sizes[axis] = job.to_view.sizes[axis] = 1;
        else
            repetitions.sizes[axis] = 1;
    for (int64_t index = 0; index < view_count(repetitions); index++) {
        job.from_view.offset = view_offset(repetitions, index);
        run(call, &job);
    }
}

void fill_view(const Call *call, float value, float *to, View to_view) {
    run(call, &(Copy){.to = to, .to_view = to_view, .fill = value});
}

void copy_channels(const Call *call, Source from, int from_channel, Sink to, int to_channel, int64_t rows,
                   int channels) {
    if (channels > 0)
        call->backend->transfer(call->device,
                                &(Transfer){&from, 1, to, rows, channels, from_channel, to_channel});
}

void copy_table(const Layer *layer, const Call *call) {
    int channels = shape_channels(layer->shape);
    copy_channels(call, plain_source(call->table, channels), 0, call->output, 0, shape_rows(layer->shape),
                  channels);
}
