/* Pooling by maximum or sum, and its adjoint. */
#include "compute/jobs/pooling.h"
#include "cpu/kernels/stage.h"

typedef struct {
    const Pooling *job;
    int tasks;
} Work;

/* Channels go this many vectors at a time, which gives independent chains of sums or comparisons. */
enum { BLOCK_VECTORS = REGISTERS / 8, BLOCK = BLOCK_VECTORS * LANES };

/* The taps of this output that lie inside the input. */
static inline Range taps_inside(const Slide *slide, int64_t output) {
    return span_inside(
        (Span){slide->inputs, (int)output * slide->stride - slide->padding, slide->dilation, slide->taps});
}

static inline int64_t first_input(const Slide *slide, int output, Range taps) {
    return (int64_t)output * slide->stride - slide->padding + taps.first * slide->dilation;
}

/* The part of one window that lies inside the input. */
typedef struct {
    const float *corner;
    Range y, x;
    float scale;
    int64_t at; /* in the output */
    bool past_cache;
} Cells;

ALWAYS_INLINE void pool_window(const Pooling *job, Cells cells, Strip strip, bool maximum, bool choosing) {
    lane order[BLOCK_VECTORS], result[BLOCK_VECTORS], best[BLOCK_VECTORS], choice[BLOCK_VECTORS];
    int first_tap = (int)(cells.y.first * job->window.x.taps + cells.x.first);
    EACH_VECTOR (strip) {
        order[vector] = channel_values(job->order, strip.skip + vector * LANES, strip.width, 1);
        result[vector] = best[vector] = lane_of(maximum ? -INFINITY : 0);
        choice[vector] = (lane)((int_lane){} + first_tap);
    }
    ptrdiff_t step = (ptrdiff_t)job->window.x.dilation * job->channels;
    ptrdiff_t line_step = (ptrdiff_t)job->window.y.dilation * job->window.x.inputs * job->channels;
    for (int tap_y = 0; tap_y < cells.y.count; tap_y++)
        for (int tap_x = 0; tap_x < cells.x.count; tap_x++) {
            const float *cell = cells.corner + tap_y * line_step + tap_x * step + strip.skip;
            lane tap = (lane)((int_lane){} + (first_tap + tap_y * job->window.x.taps + tap_x));
            EACH_VECTOR (strip) {
                lane value = lane_load_first(cell + vector * LANES, strip.width);
                if (!choosing) {
                    result[vector] = maximum ? lane_max(result[vector], value) : result[vector] + value;
                    continue;
                }
                lane key = value * order[vector]; /* the first maximum wins */
                result[vector] = lane_if_at_most(key, best[vector], result[vector], value);
                choice[vector] = lane_if_at_most(key, best[vector], choice[vector], tap);
                best[vector] = lane_max(best[vector], key);
            }
        }
    EACH_VECTOR (strip) {
        int64_t at = cells.at + strip.skip + vector * LANES;
        store_result(job->to + at, maximum ? result[vector] : result[vector] * cells.scale, strip.width,
                     cells.past_cache);
        if (choosing)
            lane_store_shorts(job->choices + at, (int_lane)choice[vector], strip.width);
    }
}

ALWAYS_INLINE void pool_line(const Pooling *original, int line, bool maximum, bool choosing) {
    const Pooling job = *original;
    const Slide *down = &job.window.y;
    const Slide *across = &job.window.x;
    Cells cells = {.y = taps_inside(down, line % down->outputs), .scale = job.scale};
    cells.past_cache = job.channels % LINE_FLOATS == 0 &&
                       outgrows_caches((int64_t)job.batch * down->outputs * across->outputs * job.channels);
    int64_t input_line =
        (int64_t)(line / down->outputs) * down->inputs + first_input(down, line % down->outputs, cells.y);
    /* In a huge input, each window fetches its share of the lines that the next line of windows adds. */
    int64_t line_floats = (int64_t)across->inputs * job.channels;
    bool fetches = outgrows_caches(line_floats * down->inputs * job.batch) && across->outputs > 1 &&
                   down->taps >= down->stride;
    int64_t share = fetches ? divide_up(down->stride * line_floats, across->outputs) : 0;
    const float *next = job.from + (input_line + (cells.y.count - 1) * down->dilation + 1) * line_floats;
    for (int output = 0; output < across->outputs; output++, next += share) {
        for (int64_t at = 0; at < share; at += LINE_FLOATS)
            fetch_to_l2(next + at);
        cells.x = taps_inside(across, output);
        cells.corner =
            job.from + (input_line * across->inputs + first_input(across, output, cells.x)) * job.channels;
        cells.at = ((int64_t)line * across->outputs + output) * job.channels;
        if (!maximum && job.averages)
            cells.scale = job.scale / (float)(cells.y.count * cells.x.count);
        int channel = 0;
        for (; channel + BLOCK <= job.channels; channel += BLOCK)
            pool_window(&job, cells, (Strip){channel, LANES, BLOCK_VECTORS}, maximum, choosing);
        for (; channel + LANES <= job.channels; channel += LANES)
            pool_window(&job, cells, (Strip){channel, LANES, 1}, maximum, choosing);
        if (channel < job.channels)
            pool_window(&job, cells, (Strip){channel, job.channels % LANES, 1}, maximum, choosing);
    }
}

static void pool_task(void *context, int task, [[maybe_unused]] int thread) {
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

/* Some neighbouring outputs, and the inputs under one of their taps. */
typedef struct {
    const float *pooled;
    const Choice *choices;
    float *to;
    ptrdiff_t pooled_step, to_step;
    int64_t count;
    int tap;
    float scale;
    bool add;
} Spread;

ALWAYS_INLINE void spread_tap(Spread spread, int64_t skip, int64_t width) {
    float *to = spread.to + skip;
    for (int64_t at = skip; at < spread.count * spread.pooled_step; at += spread.pooled_step) {
        lane value = lane_load_first(spread.pooled + at, width);
        value = spread.choices ? lane_select(lane_load_shorts(spread.choices + at, width) == spread.tap,
                                             value, lane_of(0))
                               : value * spread.scale;
        lane_store_first(to, spread.add ? value + lane_load_first(to, width) : value, width);
        to += spread.to_step;
    }
}

/* How many outputs from this one on have as many taps inside the input as it has. */
static int64_t equal_windows(const Slide *slide, int64_t output) {
    int room = slide->inputs + slide->padding - (slide->taps - 1) * slide->dilation;
    return taps_inside(slide, output).count < slide->taps ? 1 : divide_up(room, slide->stride) - output;
}

/* One line of outputs goes to the line of inputs under its tap `tap_y`. */
ALWAYS_INLINE void spread_outputs(const Pooling *job, const Region *line, int output_y, int tap_y, bool add) {
    const Slide *down = &job->window.y;
    const Slide across = job->window.x;
    int64_t first_output = ((int64_t)line->image * down->outputs + output_y) * across.outputs;
    for (int tap_x = 0; tap_x < across.taps; tap_x++) {
        Span targets = {line->x.count, tap_x * across.dilation - across.padding - line->x.first,
                        across.stride, across.outputs};
        for (Range left = span_inside(targets); left.count > 0;) {
            int64_t at = (first_output + left.first) * job->channels + line->channels.first;
            Spread spread = {job->from + at,
                             job->choices ? job->choices + at : nullptr,
                             line->buffer + (targets.first + left.first * across.stride) * line->step,
                             job->channels,
                             across.stride * line->step,
                             left.count,
                             tap_y * across.taps + tap_x,
                             job->scale,
                             add};
            if (job->averages) {
                spread.count = MIN(left.count, equal_windows(&across, left.first));
                spread.scale /=
                    (float)(taps_inside(down, output_y).count * taps_inside(&across, left.first).count);
            }
            for (int64_t skip = 0; skip < line->channels.count; skip += LANES)
                spread_tap(spread, skip, line->channels.count - skip);
            left = (Range){left.first + spread.count, left.count - spread.count};
        }
    }
}

/* Whether windows cover the inputs before `end` exactly once. */
static inline bool tiles_up_to(const Slide *slide, int end) {
    return slide->taps == slide->stride && slide->dilation == 1 &&
           end + slide->padding <= slide->outputs * slide->stride;
}

ALWAYS_INLINE void unpool_line(const Pooling *job, const Region *line) {
    const Slide down = job->window.y;
    bool tiled = tiles_up_to(&down, line->y.first + 1) && tiles_up_to(&job->window.x, job->window.x.inputs);
    if (!tiled)
        zero_pixels(line->buffer, line->x.count, line->step, line->channels.count);
    int y = line->y.first + down.padding;
    for (int output = MIN(y / down.stride, down.outputs - 1); output >= 0; output--) {
        int distance = y - output * down.stride;
        if (distance > (down.taps - 1) * down.dilation)
            break;
        if (down.dilation == 1 || distance % down.dilation == 0)
            spread_outputs(job, line, output, down.dilation > 1 ? distance / down.dilation : distance,
                           !tiled);
    }
}

void spread_line(const Window *window, const float *pooled, const Choice *choices, int channels,
                 const Region *line) {
    unpool_line(&(Pooling){0, channels, *window, .scale = 1, .choices = (Choice *)choices, .from = pooled},
                line);
}

static void unpool_task(void *context, int task, [[maybe_unused]] int thread) {
    const Work *work = context;
    const Pooling job = *work->job;
    int height = job.window.y.inputs;
    int width = job.window.x.inputs;
    int64_t floats = (int64_t)width * job.channels;
    alignas(64) float stage[STAGE_FLOATS];
    bool staged = job.channels <= STAGE_FLOATS && outgrows_caches(floats * height * job.batch);
    int pixels = staged ? STAGE_FLOATS / job.channels : width;
    Range lines = range_part((int64_t)job.batch * height, 1, work->tasks, task);
    for (int line = (int)lines.first; line < range_end(lines); line++)
        for (int x = 0; x < width; x += pixels) {
            float *to = job.to + line * floats + (int64_t)x * job.channels;
            Region run = {
                line / height,     {height, line % height, 1, 1}, {width, x, 1, MIN(pixels, width - x)},
                {0, job.channels}, staged ? stage : to,           job.channels};
            unpool_line(&job, &run);
            if (staged)
                leave_stage(stage, to, (int64_t)run.x.count * job.channels);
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
