/*
 * Sources into a Sink: all the element-wise work round a convolution, in both directions. A thread stays with
 * one pack of channels and walks down the rows, so that its per-channel values and sums stay in registers.
 */
#include "cuda/kernels/lanes.h"
#include "cuda/kernels/sums.h"
#include "cuda/kernels/window.h"

/* What a job may ask for. Each kernel below is compiled for a set of these, which saves it registers. */
enum {
    SCALES = 1 << 0, /* the first Source's scale, shift and activation */
    READS_SECOND = 1 << 1,
    UNPOOLS = 1 << 2,
    ADDS_ONE_SOURCE = 1 << 3, /* without a second tensor */
    ADDS_SOURCES = 1 << 4,
    SINK_SCALES = 1 << 5,
    ADDS = 1 << 6,
    ACTIVATES = 1 << 7,
    GATES = 1 << 8,
    SUMS = 1 << 9,
    PARTNERS = 1 << 10,
    F32 = 1 << 11,
    SINGLY = 1 << 12,
    ANYTHING_WIDE = SINGLY - 1 - ADDS_ONE_SOURCE,
};

enum { TILE_CHANNELS = 128, MAX_SOURCES = 16, SLOT_VALUES = 2 * WIDE * BLOCK_THREADS };

/* A block has a tile of channels, and every slot_count-th group of rows. */
typedef struct {
    Sink sink;
    Window pool;
    uint32_t rows;
    int channels, source_channel, sink_channel;
    int tiles, tile_packs, slot_count;
    int source_count;
    bool stores;
    Source sources[MAX_SOURCES];
} Moving;

/* ---- Activations. The usual ones are done in line. ---- */

OUT_OF_LINE float any_activation(Activation activation, bool slope, float x) {
    return slope ? activation_slope(activation, x) : activation_value(activation, x);
}

#define IN_LINE(name)                                                                                      \
    case name:                                                                                             \
        EACH_VALUE (width)                                                                                 \
            x.values[value] =                                                                              \
                slope ? activation_slope(name, x.values[value]) : activation_value(name, x.values[value]); \
        return x;

FORMULA Pack activated(Activation activation, bool slope, Pack x, int width) {
    switch (activation) {
        IN_LINE(ACTIVATION_LINEAR)
        IN_LINE(ACTIVATION_RELU)
        IN_LINE(ACTIVATION_RELU6)
        IN_LINE(ACTIVATION_LEAKY)
    default:
        EACH_VALUE (width)
            x.values[value] = any_activation(activation, slope, x.values[value]);
        return x;
    }
}

/* ---- One thread's work ---- */

typedef struct {
    Pack scale, shift;
} Line;

FORMULA Line line_at(const float *scale, const float *shift, int channel, int width) {
    Line line = {channel_values(scale, channel, width, 1), channel_values(shift, channel, width, 0)};
    return line;
}

FORMULA Pack along(const Line *line, Pack x, int width) {
    EACH_VALUE (width)
        x.values[value] = x.values[value] * line->scale.values[value] + line->shift.values[value];
    return x;
}

FORMULA Pack plus_product(Pack sum, Pack one, Pack other, int width) {
    EACH_VALUE (width)
        sum.values[value] += one.values[value] * other.values[value];
    return sum;
}

FORMULA Pack plus(Pack sum, Pack term, int width) {
    return plus_product(sum, term, pack_of(1), width);
}

typedef struct {
    int form, width;
    int source_channel, sink_channel;
    Line source, other, sink;
    Pack second_scale, minus_center, first_sum, second_sum;
} Column;

FORMULA ElementType type_in(const Column *column, ElementType given) {
    return column->form & F32 ? given : TYPE_BF16;
}

FORMULA Column column_at(const Moving *job, int channel, int form) {
    const Source *first = &job->sources[0], *other = &job->sources[1];
    const Sink *sink = &job->sink;
    int width = form & SINGLY ? 1 : WIDE;
    Column column = {form, width, job->source_channel + channel, job->sink_channel + channel};
    if (form & SCALES)
        column.source = line_at(first->scale, first->shift, column.source_channel, width);
    if (form & READS_SECOND)
        column.second_scale = channel_values(first->second_scale, column.source_channel, width, 1);
    if (form & ADDS_ONE_SOURCE)
        column.other = line_at(other->scale, other->shift, column.source_channel, width);
    bool gated = sink->gate.activation != ACTIVATION_LINEAR;
    if (form & (SINK_SCALES | GATES))
        column.sink = line_at(gated ? sink->gate.scale : sink->scale, gated ? sink->gate.shift : sink->shift,
                              column.sink_channel, width);
    if (form & SUMS)
        column.minus_center = plus_product(
            pack_of(0), channel_values(sink->sums.center, column.sink_channel, width, 0), pack_of(-1), width);
    return column;
}

typedef struct {
    Loaded data, second, addend, gate, partner; /* the second may also be the other Source's data */
} Row;

FORMULA int64_t source_at(const Source *source, const Column *column, uint32_t row) {
    return (int64_t)row * source->channels + column->source_channel;
}

FORMULA Loaded load_if(bool wanted, const float *tensor, int64_t at, ElementType type, const Column *column) {
    Loaded zeros = {};
    return wanted && tensor ? start_load(tensor, at, type_in(column, type), column->width) : zeros;
}

FORMULA Row start_row(const Moving *job, const Column *column, uint32_t row) {
    const Source *first = &job->sources[0], *other = &job->sources[1];
    const Sink *sink = &job->sink;
    int form = column->form;
    int64_t from = source_at(first, column, row), to = (int64_t)row * sink->channels + column->sink_channel;
    Row loads = {
        load_if(!(form & UNPOOLS && first->pool), first->data, from, first->type, column),
        form & ADDS_ONE_SOURCE
            ? load_if(true, other->data, source_at(other, column, row), other->type, column)
            : load_if(form & READS_SECOND, first->second, from, first->type, column),
        load_if(form & ADDS, sink->addend, to, sink->type, column),
        load_if(form & GATES, sink->gate.data, to, sink->type, column),
        load_if(form & PARTNERS && sink->sums.partner != sink->gate.data, sink->sums.partner, to, sink->type,
                column),
    };
    return loads;
}

FORMULA Pack values_in(Loaded loaded, ElementType type, const Column *column) {
    return unpacked(loaded, type_in(column, type), column->width);
}

FORMULA Pack read_sources(const Moving *job, const Column *column, const Row *loads, uint32_t row) {
    const Source *first = &job->sources[0], *other = &job->sources[1];
    int form = column->form, width = column->width;
    Pack sum = values_in(loads->data, first->type, column);
    if (form & UNPOOLS && first->pool)
        sum = spread_maxima(&job->pool, pixel_at(row, job->pool.y.inputs, job->pool.x.inputs), first->data,
                            first->choices, first->channels, column->source_channel,
                            type_in(column, first->type), width);
    if (form & SCALES)
        sum = along(&column->source, sum, width);
    if (form & READS_SECOND && first->second)
        sum = plus_product(sum, values_in(loads->second, first->type, column), column->second_scale, width);
    else if (form & SCALES)
        sum = activated(first->activation, false, sum, width);
    if (form & ADDS_ONE_SOURCE && job->source_count > 1)
        sum = plus(sum,
                   activated(other->activation, false,
                             along(&column->other, values_in(loads->second, other->type, column), width),
                             width),
                   width);
    for (; form & ADDS_SOURCES && other < job->sources + job->source_count; other++) {
        Line line = line_at(other->scale, other->shift, column->source_channel, width);
        Pack term = values_in(load_if(true, other->data, source_at(other, column, row), other->type, column),
                              other->type, column);
        sum = plus(sum, activated(other->activation, false, along(&line, term, width), width), width);
    }
    return sum;
}

FORMULA void add_to_sums(const Sink *sink, Column *column, const Row *loads, Pack values) {
    int width = column->width;
    Pack centred = plus(values, column->minus_center, width);
    if (column->form & PARTNERS && sink->sums.partner) {
        Loaded partner = sink->sums.partner == sink->gate.data ? loads->gate : loads->partner;
        centred = plus(values_in(partner, sink->type, column), column->minus_center, width);
    } else {
        values = centred;
    }
    column->first_sum = plus(column->first_sum, values, width);
    column->second_sum = plus_product(column->second_sum, values, centred, width);
}

FORMULA void finish_row(const Moving *job, Column *column, const Row *loads, uint32_t row) {
    const Sink *sink = &job->sink;
    int form = column->form, width = column->width;
    bool gated = form & GATES && sink->gate.activation != ACTIVATION_LINEAR;
    Pack values = read_sources(job, column, loads, row);
    if (form & SINK_SCALES && !gated)
        values = along(&column->sink, values, width);
    if (form & ADDS)
        values = plus(values, values_in(loads->addend, sink->type, column), width);
    if (form & ACTIVATES)
        values = activated(sink->activation, false, values, width);
    if (gated) {
        Pack before = along(&column->sink, values_in(loads->gate, sink->type, column), width);
        values =
            plus_product(pack_of(0), values, activated(sink->gate.activation, true, before, width), width);
    }
    if (form & SUMS)
        add_to_sums(sink, column, loads, values);
    if (job->stores)
        store_pack(sink->data, (int64_t)row * sink->channels + column->sink_channel,
                   type_in(column, sink->type), width, values);
}

/* Adds up the sums of the threads that have the same channels. Neighbours share the work on one channel. */
FORMULA void write_slots(const Moving *job, const Column *column, int tile, int slot) {
    __shared__ Slot sums[WIDE * BLOCK_THREADS];
    int width = column->width, channels = job->tile_packs * width, rows = BLOCK_THREADS / job->tile_packs;
    EACH_VALUE (width) {
        Slot own = {column->first_sum.values[value], column->second_sum.values[value]};
        sums[value * BLOCK_THREADS + threadIdx.x] = own;
    }
    __syncthreads();
    int sharers = 1 << (31 - __clz(MIN(BLOCK_THREADS / channels, (int)WARP)));
    int channel = (int)threadIdx.x / sharers;
    Slot total = {0, 0};
    for (int row = (int)threadIdx.x % sharers; row < rows && channel < channels; row += sharers) {
        Slot part = sums[channel % width * BLOCK_THREADS + row * job->tile_packs + channel / width];
        total.first += part.first;
        total.second += part.second;
    }
    for (int distance = sharers / 2; distance > 0; distance /= 2) {
        total.first += from_partner(total.first, distance);
        total.second += from_partner(total.second, distance);
    }
    if (threadIdx.x % sharers == 0 && channel < channels && tile * channels + channel < job->channels)
        slots_of(job->sink.sums.slots, job->slot_count, job->sink_channel + tile * channels + channel)[slot] =
            total;
}

FORMULA void move(const Moving *job, int form) {
    int tile = (int)blockIdx.x % job->tiles, slot = (int)blockIdx.x / job->tiles;
    int channel = (tile * job->tile_packs + (int)threadIdx.x % job->tile_packs) * (form & SINGLY ? 1 : WIDE);
    uint32_t rows = BLOCK_THREADS / job->tile_packs, own = threadIdx.x / job->tile_packs,
             step = rows * job->slot_count;
    bool works = own < rows && channel < job->channels;
    Column column = column_at(job, works ? channel : 0, form);
    /* The next row is on its way while this one is worked on. */
    uint32_t row = works ? slot * rows + own : job->rows;
    Row next = {};
    if (row < job->rows)
        next = start_row(job, &column, row);
    for (; row < job->rows; row += step) {
        Row loads = next;
        if (step < job->rows - row)
            next = start_row(job, &column, row + step);
        finish_row(job, &column, &loads, row);
    }
    if (form & SUMS && job->sink.sums.slots)
        write_slots(job, &column, tile, slot);
}

/* The first that covers a job does it. */
/* clang-format off */
#define FORMS(X) \
    X(measure,            SUMS) \
    X(finish,             SCALES) \
    X(finish_at_once,     SINK_SCALES | ADDS | ACTIVATES) \
    X(finish_residual,    SCALES | ADDS_ONE_SOURCE | ACTIVATES) \
    X(gate,               ADDS | GATES | SUMS | PARTNERS) \
    X(norm_gradient,      SCALES | READS_SECOND) \
    X(pooled_gradient,    SCALES | READS_SECOND | UNPOOLS) \
    X(convert,            SCALES | F32) \
    X(gate_any_type,      ADDS | GATES | SUMS | PARTNERS | F32) \
    X(move_wide,          ANYTHING_WIDE) \
    X(move_singly,        ANYTHING_WIDE | SINGLY)
#define FORM_KERNEL(name, form) KERNEL(transfer_##name, Moving, job) { move(job, form); }
/* clang-format on */

FORMS(FORM_KERNEL)

/* ---- Launching ---- */

static int source_needs(const Transfer *job) {
    const Source *first = job->sources;
    int needs = (first->scale || first->shift || first->activation != ACTIVATION_LINEAR ? SCALES : 0) |
                (first->second ? READS_SECOND : 0) | (first->pool ? UNPOOLS : 0) |
                (job->source_count > 1 ? ADDS_SOURCES : 0);
    for (const Source *each = first; each < first + job->source_count; each++)
        needs |= (each->data && each->type == TYPE_F32 ? F32 : 0) | (each->channels % WIDE ? SINGLY : 0);
    return needs;
}

static int needs_of(const Transfer *job) {
    const Sink *sink = &job->sink;
    bool ragged = (job->channels | job->source_channel | job->sink_channel | sink->channels) % WIDE;
    return source_needs(job) | (sink->scale || sink->shift ? SINK_SCALES : 0) | (sink->addend ? ADDS : 0) |
           (sink->activation != ACTIVATION_LINEAR ? ACTIVATES : 0) |
           (sink->gate.activation != ACTIVATION_LINEAR ? GATES : 0) | (sink->sums.slots ? SUMS : 0) |
           (sink->sums.partner ? PARTNERS : 0) | (sink->type == TYPE_F32 ? F32 : 0) | (ragged ? SINGLY : 0);
}

static bool covers(int form, int needs, const Transfer *job) {
    bool adds_enough = form & ADDS_ONE_SOURCE && job->source_count == 2;
    return (needs & ~form & ~(adds_enough ? ADDS_SOURCES : 0)) == 0;
}

/* Enough blocks to fill the GPU once, but none with too little to do. */
static int count_slots(const Device *device, int64_t rows, int channels) {
    int64_t tiles = divide_up(channels, TILE_CHANNELS);
    int64_t slots = MIN(divide_up(rows * channels / tiles, SLOT_VALUES), device->sum_slots / tiles);
    return (int)CLAMP(slots, 1, rows);
}

SumsLayout cuda_sums_layout(Device *device, const SumsShape *shape) {
    int slots = count_slots(device, shape->rows, shape->channels);
    SumsLayout layout = {slots, (size_t)slots * (size_t)shape->channels * sizeof(Slot), 0};
    return layout;
}

/* Without per-channel work, rows may be cut anywhere, which suits any number of channels. */
static Transfer recut(const Transfer *job, Source *source) {
    Transfer cut = *job;
    int64_t count = job->rows * job->channels;
    if (job->source_count > 1 || !source_is_bare(job->sources) || !sink_is_bare(&job->sink) || count % WIDE ||
        job->sources->channels != job->channels || job->sink.channels != job->channels)
        return cut;
    *source = *job->sources;
    cut.sources = source;
    cut.rows = count / WIDE;
    cut.channels = cut.sink.channels = source->channels = WIDE;
    return cut;
}

static Moving moving_of(const Device *device, const Transfer *job, int needs) {
    Moving moving = {job->sink};
    const Source *first = job->sources;
    memcpy(moving.sources, first, (size_t)job->source_count * sizeof *first);
    if (first->pool)
        moving.pool = *first->pool;
    moving.source_count = job->source_count;
    moving.rows = (uint32_t)job->rows;
    moving.channels = job->channels;
    moving.source_channel = job->source_channel;
    moving.sink_channel = job->sink_channel;
    moving.tiles = (int)divide_up(job->channels, TILE_CHANNELS);
    moving.tile_packs = (int)divide_up(job->channels / (needs & SINGLY ? 1 : WIDE), moving.tiles);
    moving.slot_count =
        needs & SUMS ? job->sink.sums.slot_count : count_slots(device, job->rows, job->channels);
    moving.stores = job->source_count > 1 || first->data != job->sink.data ||
                    job->source_channel != job->sink_channel || !source_is_bare(first) ||
                    !sink_keeps_values(&job->sink);
    return moving;
}

#define TRY_FORM(name, form)                                                        \
    if (covers(form, needs, &job)) {                                                \
        LAUNCH(device, transfer_##name, moving.tiles * moving.slot_count, &moving); \
        return;                                                                     \
    }

void cuda_transfer(Device *device, const Transfer *given) {
    if (given->rows == 0 || given->channels == 0)
        return;
    Source source;
    Transfer job = recut(given, &source);
    int needs = needs_of(&job);
    Moving moving = moving_of(device, &job, needs);
    FORMS(TRY_FORM)
}

void cuda_clear(Device *device, const Clear *job) {
    driver_clear(gpu_of(device)->stream, job->memory, job->bytes);
}
