/*
 * Depthwise convolution is all memory traffic, so each line is read once, into a ring of lines, and each
 * result is written once. As in correlation.h, the backward pass slides over the output's gradient, with the
 * input as partner, and gets both gradients from the same loads.
 */
#include "cpu/kernels/depthwise.h"

#include "cpu/kernels/region.h"

enum { TAP_GROUP = 9, LINE_BUDGET = 16 << 10 };

typedef struct {
    const Convolution *job;
    bool backward;
    const Source *source, *partner;
    const Sink *sink;
    int lines, width; /* of one image's results */
    Span source_x;    /* with the padding */
    int source_lines, ring;
    int channel_block, channel_blocks, parts;
    ptrdiff_t step;        /* between the buffers' pixels */
    ptrdiff_t part_floats; /* one part's weight gradients */
    ptrdiff_t thread_floats;
} Work;

/* Some taps of one line of results. */
typedef struct {
    int count, pixels;
    const float *inputs[TAP_GROUP];
    ptrdiff_t weights[TAP_GROUP]; /* offsets */
    ptrdiff_t input_step, result_step;
    float *results;
    const float *partners;
    bool add;
} Taps;

/* Where a tap of this result reads the source. Backward, a stride leaves some taps with no place. */
static bool source_position(const Slide *slide, bool backward, int result, int tap, int *position) {
    if (!backward) {
        *position = result * slide->stride - slide->padding + tap * slide->dilation;
        return true;
    }
    int distance = result + slide->padding - tap * slide->dilation;
    *position = distance / slide->stride;
    return distance % slide->stride == 0;
}

ALWAYS_INLINE void slide_taps(const Taps *original, const float *weights, float *gradients, int64_t channels,
                              int count, bool learning) {
    const Taps taps = *original;
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        lane weight[TAP_GROUP];
        lane gradient[TAP_GROUP];
        UNROLL
        for (int tap = 0; tap < count; tap++) {
            weight[tap] = lane_load_first(weights + taps.weights[tap] + channel, channels - channel);
            gradient[tap] = lane_of(0);
        }
        ptrdiff_t from = channel;
        ptrdiff_t to = channel;
        for (int pixel = 0; pixel < taps.pixels; pixel++, from += taps.input_step, to += taps.result_step) {
            lane sum = taps.add ? lane_load(taps.results + to) : lane_of(0);
            lane partner = learning ? lane_load(taps.partners + to) : lane_of(0);
            UNROLL
            for (int tap = 0; tap < count; tap++) {
                lane value = lane_load(taps.inputs[tap] + from);
                sum += value * weight[tap];
                gradient[tap] += value * partner;
            }
            lane_store(taps.results + to, sum);
        }
        UNROLL
        for (int tap = 0; tap < count; tap++)
            if (learning) {
                float *total = gradients + taps.weights[tap] + channel;
                lane_store_first(total, lane_load_first(total, channels - channel) + gradient[tap],
                                 channels - channel);
            }
    }
}

#define COUNT_CASE(count)                                                \
    case count:                                                          \
        if (gradients)                                                   \
            slide_taps(taps, weights, gradients, channels, count, true); \
        else                                                             \
            slide_taps(taps, weights, NULL, channels, count, false);     \
        break;

static void apply_taps(Taps *taps, const float *weights, float *gradients, int64_t channels) {
    switch (taps->count) {
        COUNT_CASE(0)
        COUNT_CASE(1) COUNT_CASE(2) COUNT_CASE(3) COUNT_CASE(4) COUNT_CASE(5) COUNT_CASE(6) COUNT_CASE(7)
            COUNT_CASE(8) COUNT_CASE(9) default : break;
    }
    taps->count = 0;
    taps->add = true;
}

/* One task's buffers. */
typedef struct {
    Range channels;
    float *ring, *results, *partners, *gradients;
    int *held; /* which line of the batch each place in the ring holds */
} Buffers;

static const float *source_line(const Work *work, const Buffers *buffers, int image, int y) {
    int place = y % work->ring;
    float *line = buffers->ring + place * work->source_x.count * work->step;
    if (buffers->held[place] != image * work->source_lines + y)
        region_read(work->source, &(Region){image,
                                            {work->source_lines, y, 1, 1},
                                            work->source_x,
                                            buffers->channels,
                                            line,
                                            work->step,
                                            0});
    buffers->held[place] = image * work->source_lines + y;
    return line;
}

/* Backward, the results at x = phase, phase + stride, ... share their taps. */
static void compute_phase(const Work *work, const Buffers *buffers, int image, int y, int phase, int phases) {
    const Window *window = &work->job->shape.window;
    const float *weights = work->job->weights + buffers->channels.first;
    Taps taps = {
        .pixels = (int)divide_up(work->width - phase, phases),
        .input_step = work->step * (window->x.stride / phases),
        .result_step = work->step * phases,
        .results = buffers->results + phase * work->step,
        .partners = buffers->partners + phase * work->step,
    };
    for (int tap_y = 0, source_y; tap_y < window->y.taps; tap_y++) {
        if (!source_position(&window->y, work->backward, y, tap_y, &source_y) || source_y < 0 ||
            source_y >= work->source_lines)
            continue;
        const float *line = source_line(work, buffers, image, source_y);
        for (int tap_x = 0, source_x; tap_x < window->x.taps; tap_x++) {
            if (!source_position(&window->x, work->backward, phase, tap_x, &source_x))
                continue;
            if (taps.count == TAP_GROUP)
                apply_taps(&taps, weights, buffers->gradients, buffers->channels.count);
            taps.inputs[taps.count] = line + (source_x - work->source_x.first) * work->step;
            taps.weights[taps.count++] =
                (ptrdiff_t)(tap_y * window->x.taps + tap_x) * work->job->shape.outputs;
        }
    }
    apply_taps(&taps, weights, buffers->gradients, buffers->channels.count);
}

static Buffers task_buffers(const Work *work, int part, int block, int thread) {
    const Convolution *job = work->job;
    float *workspace = job->workspace;
    int first = block * work->channel_block;
    Buffers buffers = {.channels = {first, MIN(work->channel_block, job->shape.outputs - first)}};
    buffers.results = workspace + work->parts * work->part_floats + thread * work->thread_floats;
    buffers.partners = buffers.results + work->width * work->step;
    buffers.ring = buffers.partners + work->width * work->step;
    buffers.held = (int *)(buffers.ring + work->step * work->source_x.count * work->ring);
    memset(buffers.held, -1, (size_t)work->ring * sizeof *buffers.held);
    if (work->partner) {
        buffers.gradients = workspace + part * work->part_floats + first;
        zero_pixels(buffers.gradients, (int64_t)job->shape.window.y.taps * job->shape.window.x.taps,
                    job->shape.outputs, buffers.channels.count);
    }
    return buffers;
}

static void lines_task(void *context, int task, int thread) {
    const Work *work = context;
    int part = task / work->channel_blocks;
    Buffers buffers = task_buffers(work, part, task % work->channel_blocks, thread);
    int phases = work->backward ? work->job->shape.window.x.stride : 1;
    Range lines = range_part((int64_t)work->job->shape.batch * work->lines, 1, work->parts, part);
    for (int line = (int)lines.first; line < lines.first + lines.count; line++) {
        Region region = {line / work->lines,
                         {work->lines, line % work->lines, 1, 1},
                         {work->width, 0, 1, work->width},
                         buffers.channels,
                         buffers.partners,
                         work->step,
                         0};
        if (work->partner)
            region_read(work->partner, &region);
        for (int phase = 0; phase < MIN(phases, work->width); phase++)
            compute_phase(work, &buffers, region.image, region.y.first, phase, phases);
        region.buffer = buffers.results;
        if (work->sink)
            region_write(work->sink, &region, part);
    }
}

static void sum_task(void *context, int tap, int thread) {
    (void)thread;
    const Work *work = context;
    int channels = work->job->shape.outputs;
    float *gradient = work->job->weight_gradient + (ptrdiff_t)tap * channels;
    for (int part = 0; part < work->parts; part++) {
        const float *sums =
            (const float *)work->job->workspace + part * work->part_floats + (ptrdiff_t)tap * channels;
        for (int channel = 0; channel < channels; channel++)
            gradient[channel] = sums[channel] + (part > 0 || work->job->accumulate ? gradient[channel] : 0);
    }
}

static Work divide_work(const Device *device, const ConvolutionShape *shape, bool backward) {
    const Slide *y = &shape->window.y;
    const Slide *x = &shape->window.x;
    Work work = {
        .backward = backward,
        .lines = backward ? y->inputs : y->outputs,
        .width = backward ? x->inputs : x->outputs,
        .source_lines = backward ? y->outputs : y->inputs,
    };
    int first;
    int last;
    source_position(x, backward, 0, backward ? x->taps - 1 : 0, &first);
    source_position(x, backward, work.width - 1, backward ? 0 : x->taps - 1, &last);
    work.source_x = (Span){backward ? x->outputs : x->inputs, first, 1, last - first + 1};
    work.ring = MIN((y->taps - 1) * y->dilation / (backward ? y->stride : 1) + 1, work.source_lines);

    int64_t lines = (int64_t)shape->batch * work.lines;
    int64_t widest = MAX(work.width, work.source_x.count);
    int tasks = task_count(device, 2 * lines * widest * shape->outputs, INT32_MAX);
    work.parts = (int)MIN(tasks, divide_up(lines, y->taps));
    int64_t blocks = MAX(divide_up(widest * shape->outputs, LINE_BUDGET), tasks / work.parts);
    work.channel_block = (int)round_up(divide_up(shape->outputs, blocks), LINE_FLOATS);
    work.channel_blocks = (int)divide_up(shape->outputs, work.channel_block);
    work.step = padded_step(work.channel_block);
    work.part_floats = backward ? padded_step((int64_t)y->taps * x->taps * shape->outputs) : 0;
    work.thread_floats = work.step * (2 * (int64_t)work.width + (int64_t)work.ring * work.source_x.count) +
                         padded_step(work.ring);
    return work;
}

size_t depthwise_bytes(const Device *device, const ConvolutionShape *shape, bool backward) {
    Work work = divide_work(device, shape, backward);
    return sizeof(float) *
           (size_t)(work.parts * work.part_floats + pool_threads(device->pool) * work.thread_floats);
}

void depthwise(Device *device, const Convolution *job, bool backward) {
    Work work = divide_work(device, &job->shape, backward);
    work.job = job;
    work.source = backward ? &job->output_gradient : &job->input;
    work.partner = backward && job->weight_gradient ? &job->input : NULL;
    work.sink = !backward ? &job->output : job->input_gradient.data ? &job->input_gradient : NULL;
    pool_run(device->pool, work.parts * work.channel_blocks, lines_task, &work);
    if (work.partner)
        pool_run(device->pool, job->shape.window.y.taps * job->shape.window.x.taps, sum_task, &work);
}
