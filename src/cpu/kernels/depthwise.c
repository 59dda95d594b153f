/*
 * Depthwise convolution does little arithmetic per value, so it works on tiles of one cache line of channels,
 * which are read, computed and written within L1. As in correlation.h, the backward pass slides over the
 * output's gradient, with the input as partner, and gets both gradients from the same loads.
 */
#include "cpu/kernels/depthwise.h"

#include "cpu/kernels/product.h"
#include "cpu/kernels/region.h"

enum { TAP_GROUP = 9, TILE_WIDTH = 16, TILE_PIXELS = 112 };

/* One axis of the tiles. Backward, results that are a stride apart form a phase, and share their taps. */
typedef struct {
    Slide slide;
    int results, sources; /* the tensors' sizes */
    int phases, source_step;
    int tile, tiles;
    int first_source, halo_tile; /* what the first tile reads */
} Tiling;

/* Some taps of one phase of any tile. */
typedef struct {
    int phase_y, phase_x, count;
    bool add;                                         /* to the sums of the phase's earlier taps */
    ptrdiff_t sources[TAP_GROUP], weights[TAP_GROUP]; /* offsets */
} Taps;

typedef struct {
    const Convolution *job;
    const Source *source, *partner;
    const Sink *sink;
    Tiling y, x;
    int channels, channel_parts, parts;
    Taps *groups;
    int group_count;
    float *gradients; /* each part has its own sums */
    ptrdiff_t groups_floats, part_floats, thread_floats;
} Work;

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

static Tiling tiling_of(Slide slide, bool backward, int wanted) {
    Tiling tiling = {slide, slide.outputs, slide.inputs, 1, slide.stride, 0, 0, 0, 0};
    if (backward)
        tiling = (Tiling){slide, slide.inputs, slide.outputs, slide.stride, 1, 0, 0, 0, 0};
    /* A tile is at least as large as the kernel, or it would be mostly halo. */
    int64_t tiles =
        divide_up(tiling.results, MAX(wanted / tiling.source_step, (slide.taps - 1) * slide.dilation + 1));
    tiling.tile = (int)round_up(divide_up(tiling.results, tiles), tiling.phases);
    tiling.tiles = (int)divide_up(tiling.results, tiling.tile);
    int last;
    source_position(&slide, backward, 0, backward ? slide.taps - 1 : 0, &tiling.first_source);
    source_position(&slide, backward, tiling.tile - 1, backward ? 0 : slide.taps - 1, &last);
    tiling.halo_tile = last - tiling.first_source + 1;
    return tiling;
}

static void list_phase(Work *work, bool backward, int phase_y, int phase_x) {
    Taps *taps = &work->groups[work->group_count++];
    *taps = (Taps){.phase_y = phase_y, .phase_x = phase_x};
    for (int tap = 0, y, x; tap < work->y.slide.taps * work->x.slide.taps; tap++) {
        if (!source_position(&work->y.slide, backward, phase_y, tap / work->x.slide.taps, &y) ||
            !source_position(&work->x.slide, backward, phase_x, tap % work->x.slide.taps, &x))
            continue;
        if (taps->count == TAP_GROUP) {
            taps = &work->groups[work->group_count++];
            *taps = (Taps){.phase_y = phase_y, .phase_x = phase_x, .add = true};
        }
        taps->sources[taps->count] =
            ((ptrdiff_t)(y - work->y.first_source) * work->x.halo_tile + x - work->x.first_source) *
            LINE_FLOATS;
        taps->weights[taps->count++] = (ptrdiff_t)tap * work->channels;
    }
}

/* One vector of channels of one tile. */
typedef struct {
    const float *sources, *partners, *weights;
    float *results, *gradients;
    int lines, pixels, width;

} Slice;

ALWAYS_INLINE void slide_taps(const Work *work, const Taps *taps, Slice slice, int count, bool learning) {
    lane weight[TAP_GROUP];
    lane gradient[TAP_GROUP];
    ptrdiff_t offset[TAP_GROUP];
    UNROLL
    for (int tap = 0; tap < count; tap++) {
        weight[tap] = lane_load_first(slice.weights + taps->weights[tap], slice.width);
        gradient[tap] = lane_of(0);
        offset[tap] = taps->sources[tap];
    }
    const Tiling y = work->y;
    const Tiling x = work->x;
    bool add = taps->add;
    for (int line = taps->phase_y, turn = 0; line < slice.lines; line += y.phases, turn++) {
        const float *from = slice.sources + (ptrdiff_t)turn * y.source_step * x.halo_tile * LINE_FLOATS;
        ptrdiff_t start = (ptrdiff_t)line * x.tile * LINE_FLOATS;
        for (ptrdiff_t at = start + taps->phase_x * LINE_FLOATS; at < start + slice.pixels * LINE_FLOATS;
             at += x.phases * LINE_FLOATS, from += x.source_step * LINE_FLOATS) {
            lane sum = add ? lane_load(slice.results + at) : lane_of(0);
            lane partner = learning ? lane_load(slice.partners + at) : lane_of(0);
            UNROLL
            for (int tap = 0; tap < count; tap++) {
                lane value = lane_load(from + offset[tap]);
                sum += value * weight[tap];
                gradient[tap] += value * partner;
            }
            lane_store(slice.results + at, sum);
        }
    }
    UNROLL
    for (int tap = 0; tap < count; tap++)
        if (learning) {
            float *total = slice.gradients + taps->weights[tap];
            lane_store_first(total, lane_load_first(total, slice.width) + gradient[tap], slice.width);
        }
}

ALWAYS_INLINE void slide_counted(const Work *work, const Taps *taps, Slice slice, int count) {
    if (slice.gradients)
        slide_taps(work, taps, slice, count, true);
    else
        slide_taps(work, taps, slice, count, false);
}

/* clang-format off */
#define COUNT_CASE(count) case count: slide_counted(work, taps, slice, count); break;

static void compute_slice(const Work *work, Slice slice) {
    for (const Taps *taps = work->groups; taps < work->groups + work->group_count; taps++)
        switch (taps->count) {
            COUNT_CASE(0) COUNT_CASE(1) COUNT_CASE(2) COUNT_CASE(3) COUNT_CASE(4)
            COUNT_CASE(5) COUNT_CASE(6) COUNT_CASE(7) COUNT_CASE(8) COUNT_CASE(9)
        default: break;
        }
}
/* clang-format on */

static Span result_span(const Tiling *tiling, int tile) {
    return (Span){tiling->results, tile * tiling->tile, 1,
                  MIN(tiling->tile, tiling->results - tile * tiling->tile)};
}

static Span source_span(const Tiling *tiling, int tile) {
    return (Span){tiling->sources,
                  tiling->first_source + tile * (tiling->tile / tiling->phases) * tiling->source_step, 1,
                  tiling->halo_tile};
}

static Region tile_region(const Work *work, int64_t tile, Span (*span)(const Tiling *, int), float *buffer,
                          int width) {
    int line = (int)(tile / work->x.tiles);
    return (Region){.image = line / work->y.tiles,
                    .y = span(&work->y, line % work->y.tiles),
                    .x = span(&work->x, (int)(tile % work->x.tiles)),
                    .buffer = buffer,
                    .step = LINE_FLOATS,
                    .line_step = (ptrdiff_t)width * LINE_FLOATS};
}

static void tiles_task(void *context, int task, int thread) {
    const Work *work = context;
    int part = task / work->channel_parts;
    Range channels = range_part(work->channels, LINE_FLOATS, work->channel_parts, task % work->channel_parts);
    float *gradients = work->gradients + part * work->part_floats;
    float *results = (float *)work->job->workspace + thread * work->thread_floats;
    float *partners = results + (ptrdiff_t)work->y.tile * work->x.tile * LINE_FLOATS;
    float *sources = partners + (partners - results);
    if (work->partner)
        zero_pixels(gradients + channels.first, (int64_t)work->y.slide.taps * work->x.slide.taps,
                    work->channels, channels.count);

    Range tiles =
        range_part((int64_t)work->job->shape.batch * work->y.tiles * work->x.tiles, 1, work->parts, part);
    for (int64_t tile = tiles.first; tile < tiles.first + tiles.count; tile++) {
        Region halo = tile_region(work, tile, source_span, sources, work->x.halo_tile);
        Region own = tile_region(work, tile, result_span, results, work->x.tile);
        Region next_halo = tile_region(work, tile + 1, source_span, nullptr, 0);
        Region next = tile_region(work, tile + 1, result_span, nullptr, 0);
        /* The next tile is fetched meanwhile, unless it is another thread's; then the next channels are. */
        bool last = tile + 1 == range_end(tiles);
        halo.ahead = last ? LINE_FLOATS : (region_row(&next_halo) - region_row(&halo)) * work->channels;
        own.ahead = last ? LINE_FLOATS : (region_row(&next) - region_row(&own)) * work->channels;
        for (int64_t first = channels.first; first < channels.first + channels.count; first += LINE_FLOATS) {
            halo.channels = own.channels = (Range){first, MIN(LINE_FLOATS, work->channels - first)};
            region_read(work->source, &halo);
            own.buffer = partners;
            if (work->partner)
                region_read(work->partner, &own);
            for (int skip = 0; skip < own.channels.count; skip += LANES)
                compute_slice(work,
                              (Slice){sources + skip, partners + skip, work->job->weights + first + skip,
                                      results + skip, work->partner ? gradients + first + skip : nullptr,
                                      own.y.count, own.x.count, (int)own.channels.count - skip});
            own.buffer = results;
            if (work->sink)
                region_write(work->sink, &own, part);
        }
    }
}

static void sum_task(void *context, int tap, [[maybe_unused]] int thread) {
    const Work *work = context;
    float *gradient = work->job->weight_gradient + (ptrdiff_t)tap * work->channels;
    const float *sums = work->gradients + (ptrdiff_t)tap * work->channels;
    for (int part = 0; part < work->parts; part++)
        matrix_copy(&(MatrixCopy){1, work->channels, sums + part * work->part_floats, 0, gradient, 0, false,
                                  part > 0 || work->job->accumulate});
}

static Work divide_work(const Device *device, const ConvolutionShape *shape, bool backward) {
    Work work = {.channels = shape->outputs, .x = tiling_of(shape->window.x, backward, TILE_WIDTH)};
    work.y = tiling_of(shape->window.y, backward, TILE_PIXELS / (work.x.tile * work.x.source_step));
    int64_t tiles = (int64_t)shape->batch * work.y.tiles * work.x.tiles;
    int64_t pixels = 2 * (int64_t)work.y.tile * work.x.tile + (int64_t)work.y.halo_tile * work.x.halo_tile;
    int tasks = task_count(device, tiles * pixels * work.channels, INT32_MAX);
    work.parts = tiles >= 4 * (int64_t)tasks || tiles % tasks == 0 ? tasks : 1;
    work.channel_parts = (int)MIN(tasks / work.parts, divide_up(work.channels, LINE_FLOATS));
    work.parts = (int)MIN(tasks / work.channel_parts, tiles);

    int64_t taps = (int64_t)work.y.slide.taps * work.x.slide.taps;
    work.groups_floats = padded_step((taps / TAP_GROUP + (int64_t)work.y.phases * work.x.phases) *
                                     (int64_t)(sizeof(Taps) / sizeof(float)));
    work.part_floats = backward ? padded_step(taps * work.channels) : 0;
    work.thread_floats = thread_step(pixels * LINE_FLOATS);
    return work;
}

size_t depthwise_bytes(const Device *device, const ConvolutionShape *shape, bool backward) {
    Work work = divide_work(device, shape, backward);
    return sizeof(float) * (size_t)(work.groups_floats + work.parts * work.part_floats +
                                    pool_threads(device->pool) * work.thread_floats);
}

void depthwise(Device *device, const Convolution *job, bool backward) {
    Work work = divide_work(device, &job->shape, backward);
    work.job = job;
    work.source = backward ? &job->output_gradient : &job->input;
    work.partner = backward && job->weight_gradient ? &job->input : nullptr;
    work.sink = !backward ? &job->output : job->input_gradient.data ? &job->input_gradient : nullptr;
    float *shared = (float *)job->workspace + pool_threads(device->pool) * work.thread_floats;
    work.groups = (Taps *)shared;
    work.gradients = shared + work.groups_floats;
    for (int phase = 0; phase < work.y.phases * work.x.phases; phase++)
        list_phase(&work, backward, phase / work.x.phases, phase % work.x.phases);
    pool_run(device->pool, work.parts * work.channel_parts, tiles_task, &work);
    if (work.partner)
        pool_run(device->pool, work.y.slide.taps * work.x.slide.taps, sum_task, &work);
}
