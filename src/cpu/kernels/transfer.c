/* The primitives that only move values. */
#include "compute/backend.h"
#include "cpu/kernels/region.h"

enum { TILE_FLOATS = 4096, TILE_CHANNELS = 1024 };

typedef struct {
    const Transfer *job;
    int tasks;
} TransferWork;

static void transfer_tile(const Transfer *job, Range rows, Range channels, int slot) {
    alignas(64) float sum[TILE_FLOATS];
    alignas(64) float term[TILE_FLOATS];
    ptrdiff_t step = round_up(channels.count, LANES);
    Region region =
        flat_region(rows, (Range){job->source_channel + channels.first, channels.count}, sum, step);
    const Source *first = &job->sources[0];
    if (job->source_count == 1 && source_is_plain(first)) {
        region.buffer = (float *)first->data + rows.first * first->channels + region.channels.first;
        region.step = first->channels;
    } else {
        region_read(first, &region);
    }
    for (int index = 1; index < job->source_count; index++) {
        Region next = flat_region(rows, region.channels, term, step);
        region_read(&job->sources[index], &next);
        for (int64_t at = 0; at < rows.count * step; at += LANES)
            lane_store(sum + at, lane_load(sum + at) + lane_load(term + at));
    }
    region.channels.first = job->sink_channel + channels.first;
    region_write(&job->sink, &region, slot);
}

static void transfer_task(void *context, int task, [[maybe_unused]] int thread) {
    const TransferWork *work = context;
    const Transfer *job = work->job;
    Range rows = range_part(job->rows, 1, work->tasks, task);
    int64_t tile_rows = TILE_FLOATS / round_up(MIN(job->channels, TILE_CHANNELS), LANES);
    for (int64_t row = 0; row < rows.count; row += tile_rows)
        for (int channel = 0; channel < job->channels; channel += TILE_CHANNELS)
            transfer_tile(job, (Range){rows.first + row, MIN(tile_rows, rows.count - row)},
                          (Range){channel, MIN(TILE_CHANNELS, job->channels - channel)}, task);
}

static View channels_view(const Transfer *job, int tensor_channels, int first) {
    return (View){2, {job->rows, job->channels}, {tensor_channels, 1}, first};
}

void PRIMITIVE(transfer)(Device *device, const Transfer *job) {
    const Source *source = job->sources;
    if (job->source_count == 1 && (source_is_plain(source) || !source->data) && sink_is_plain(&job->sink) &&
        source->data != job->sink.data) {
        device->backend->copy(
            device, &(Copy){source->data, channels_view(job, source->channels, job->source_channel),
                            job->sink.data, channels_view(job, job->sink.channels, job->sink_channel)});
        return;
    }
    TransferWork work = {job, task_count(device, job->rows * job->channels, job->rows)};
    pool_run(device->pool, work.tasks, transfer_task, &work);
}

typedef struct {
    char *memory;
    int64_t bytes;
    int tasks;
} ClearWork;

static void clear_task(void *context, int task, [[maybe_unused]] int thread) {
    const ClearWork *work = context;
    Range part = range_part(work->bytes, 64, work->tasks, task);
    memset(work->memory + part.first, 0, (size_t)part.count);
}

void PRIMITIVE(clear)(Device *device, const Clear *job) {
    ClearWork work = {job->memory, (int64_t)job->bytes,
                      task_count(device, (int64_t)job->bytes / 4, INT32_MAX)};
    pool_run(device->pool, work.tasks, clear_task, &work);
}
