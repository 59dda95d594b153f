/* Pooling by maximum or sum, and its adjoint. */
#include "compute/jobs/pooling.h"
#include "cpu/kernels/region.h"

typedef struct {
    const Pooling *job;
    int tasks;
} Work;

/* The taps of this output that lie inside the input. */
static Range taps_inside(const Slide *slide, int output) {
    return span_inside((Span){slide->inputs, output * slide->stride - slide->padding, 1, slide->taps});
}

ALWAYS_INLINE void pool_window(const Pooling *job, const float *corner, Range y, Range x, int64_t at,
                               int channel, int width, bool maximum, bool choosing) {
    lane order = channel_values(job->order, channel, width, 1);
    lane result = lane_of(maximum ? -INFINITY : 0);
    lane best = result;
    lane choice = (lane)((int_lane){0} + (int)(y.first * job->window.x.taps + x.first));
    for (int tap_y = 0; tap_y < y.count; tap_y++)
        for (int tap_x = 0; tap_x < x.count; tap_x++) {
            lane value = lane_load_first(
                corner + ((ptrdiff_t)tap_y * job->window.x.inputs + tap_x) * job->channels + channel, width);
            if (!choosing) {
                result = maximum ? lane_max(result, value) : result + value;
                continue;
            }
            lane key = value * order;
            int tap = (int)((y.first + tap_y) * job->window.x.taps + x.first + tap_x);
            result = lane_if_at_most(key, best, result, value); /* the first maximum wins */
            choice = lane_if_at_most(key, best, choice, (lane)((int_lane){0} + tap));
            best = lane_max(best, key);
        }
    lane_store_first(job->to + at + channel, maximum ? result : result * job->scale, width);
    if (choosing)
        lane_store_shorts(job->choices + at + channel, (int_lane)choice, width);
}

ALWAYS_INLINE void pool_line(const Pooling *original, int line, bool maximum, bool choosing) {
    const Pooling job = *original;
    const Slide *down = &job.window.y;
    const Slide *across = &job.window.x;
    Range y = taps_inside(down, line % down->outputs);
    int64_t input_line = (int64_t)(line / down->outputs) * down->inputs +
                         line % down->outputs * down->stride - down->padding + y.first;
    for (int output = 0; output < across->outputs; output++) {
        Range x = taps_inside(across, output);
        int64_t pixel = input_line * across->inputs + output * across->stride - across->padding + x.first;
        const float *corner = job.from + pixel * job.channels;
        int64_t at = ((int64_t)line * across->outputs + output) * job.channels;
        int channel = 0;
        for (; channel + LANES <= job.channels; channel += LANES)
            pool_window(&job, corner, y, x, at, channel, LANES, maximum, choosing);
        if (channel < job.channels)
            pool_window(&job, corner, y, x, at, channel, job.channels % LANES, maximum, choosing);
    }
}

static void pool_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Pooling *job = work->job;
    Range lines = range_part((int64_t)job->batch * job->window.y.outputs, 1, work->tasks, task);
    for (int line = (int)lines.first; line < lines.first + lines.count; line++)
        if (job->choices)
            pool_line(job, line, true, true);
        else if (job->maximum)
            pool_line(job, line, true, false);
        else
            pool_line(job, line, false, false);
}

/* Adds each of some outputs to the input under one of its taps. */
ALWAYS_INLINE void spread_tap(const float *pooled, const Choice *choices, ptrdiff_t pooled_step, int tap,
                              float *to, ptrdiff_t to_step, int64_t count, int64_t width, bool add) {
    for (int64_t output = 0; output < count; output++, to += to_step) {
        lane value = lane_load_first(pooled + output * pooled_step, width);
        if (choices)
            value = lane_select(lane_load_shorts(choices + output * pooled_step, width) == tap, value,
                                lane_of(0));
        lane_store_first(to, add ? value + lane_load_first(to, width) : value, width);
    }
}

void spread_line(const Window *window, const float *pooled, const Choice *choices, int channels,
                 const Region *line) {
    const Slide down = window->y;
    const Slide across = window->x;
    int y = line->y.first + down.padding;
    /* Where windows tile the input, each pixel is written exactly once. */
    bool tiled = down.taps == down.stride && y < down.outputs * down.stride && across.taps == across.stride &&
                 across.inputs + across.padding <= across.outputs * across.stride;
    if (!tiled)
        zero_pixels(line->buffer, line->x.count, line->step, line->channels.count);
    for (int output_y = MIN(y / down.stride, down.outputs - 1);
         output_y >= 0 && y - output_y * down.stride < down.taps; output_y--)
        for (int tap_x = 0; tap_x < across.taps; tap_x++) {
            Span targets = {line->x.count, tap_x - across.padding - line->x.first, across.stride,
                            across.outputs};
            Range outputs = span_inside(targets);
            int tap = (y - output_y * down.stride) * across.taps + tap_x;
            int64_t at = (((int64_t)line->image * down.outputs + output_y) * across.outputs + outputs.first) *
                             channels +
                         line->channels.first;
            float *to = line->buffer + (targets.first + outputs.first * across.stride) * line->step;
            for (int64_t skip = 0; skip < line->channels.count && outputs.count > 0; skip += LANES)
                spread_tap(pooled + at + skip, choices ? choices + at + skip : NULL, channels, tap, to + skip,
                           across.stride * line->step, outputs.count, line->channels.count - skip, !tiled);
        }
}

static void unpool_task(void *context, int task, int thread) {
    (void)thread;
    const Work *work = context;
    const Pooling *job = work->job;
    int height = job->window.y.inputs;
    int width = job->window.x.inputs;
    int64_t floats = (int64_t)width * job->channels;
    Range lines = range_part((int64_t)job->batch * height, 1, work->tasks, task);
    for (int line = (int)lines.first; line < lines.first + lines.count; line++) {
        float *to = job->to + line * floats;
        spread_line(&job->window, job->from, job->choices, job->channels,
                    &(Region){line / height,
                              {height, line % height, 1, 1},
                              {width, 0, 1, width},
                              {0, job->channels},
                              to,
                              job->channels,
                              0});
        float scale = job->maximum ? 1 : job->scale;
        for (int64_t at = 0; at < floats && scale != 1; at += LANES)
            lane_store_first(to + at, lane_load_first(to + at, floats - at) * scale, floats - at);
    }
}

static void run(Device *device, const Pooling *job, int height, Task *task) {
    int64_t floats = (int64_t)job->batch * job->window.y.inputs * job->window.x.inputs * job->channels;
    Work work = {job, task_count(device, floats, (int64_t)job->batch * height)};
    pool_run(device->pool, work.tasks, task, &work);
}

void PRIMITIVE(pool)(Device *device, const Pooling *job) {
    run(device, job, job->window.y.outputs, pool_task);
}

void PRIMITIVE(unpool)(Device *device, const Pooling *job) {
    run(device, job, job->window.y.inputs, unpool_task);
}
