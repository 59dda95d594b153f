/* Seeded transfers on CUDA against the CPU's. Values that bf16 holds exactly leave only the last rounding. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/numbers.h"
#include "base/random.h"
#include "cuda/kernels/shared.h"

#include <math.h>
#include <stdlib.h>

enum { TRIALS = 400, MOST_SOURCES = 3, MOST_ARRAYS = 24, MOST_VALUES = 24000 };

/* Both back ends' jobs are made by the same draws, each with arrays of its own. */
typedef struct {
    Device *device;
    Random random;
    Shipment arrays[MOST_ARRAYS];
    int array_count;
    bool has_f32;
    int grain; /* of channel counts */
    Window pool;
    Source sources[MOST_SOURCES];
    Transfer job;
    float *result, *center, *partner; /* on the host */
    float *slots;
} Draft;

static int below(Draft *draft, int count) {
    return (int)random_below(&draft->random, count);
}

static void *place(Draft *draft, void *host, size_t bytes) {
    assert_true(draft->array_count < MOST_ARRAYS);
    draft->arrays[draft->array_count] = lend(draft->device, host, bytes);
    return draft->arrays[draft->array_count++].device;
}

static void *last_on_host(const Draft *draft) {
    return draft->arrays[draft->array_count - 1].host;
}

/* Odd multiples of 1/16, so that sums and products are exact, and no activation is met at its kink by
 * rounding. */
static float *some_values(Draft *draft, int64_t count, ElementType type) {
    void *host = allocate((size_t)round_up(count, 16), sizeof(float));
    for (int64_t at = 0; at < count; at++) {
        float value = (float)(2 * below(draft, 32) - 31) / 16;
        if (type == TYPE_BF16)
            ((uint16_t *)host)[at] = (uint16_t)(float_bits(value) >> 16);
        else
            ((float *)host)[at] = value;
    }
    return place(draft, host, (size_t)count * element_bytes(type));
}

static float value_at(const void *values, int64_t at, ElementType type) {
    return type == TYPE_BF16 ? bits_float((uint32_t)((const uint16_t *)values)[at] << 16)
                             : ((const float *)values)[at];
}

static ElementType some_type(Draft *draft) {
    bool is_wide = draft->has_f32 && below(draft, 2);
    return is_wide || !draft->device->accelerator ? TYPE_F32 : TYPE_BF16;
}

static Activation some_activation(Draft *draft) {
    static const Activation CHOICES[] = {ACTIVATION_RELU, ACTIVATION_RELU6, ACTIVATION_LEAKY,
                                         ACTIVATION_TANH};
    return CHOICES[below(draft, COUNT_OF(CHOICES))];
}

static int some_width(Draft *draft, int first) {
    return first + draft->job.channels + (below(draft, 4) ? 0 : draft->grain);
}

/* A pool of 2 x 2 windows, on images that are two wide. */
static void add_pool(Draft *draft, Source *source) {
    int rows = (int)draft->job.rows;
    draft->pool = (Window){{rows / 2, rows / 4, 2, 2, 1}, {2, 1, 2, 2, 1}};
    int64_t count = rows / 4 * source->channels;
    Choice *choices = allocate((size_t)round_up(count, 32), sizeof(Choice));
    for (int64_t at = 0; at < count; at++)
        choices[at] = (Choice)below(draft, 4);
    source->pool = &draft->pool;
    source->choices = place(draft, choices, (size_t)count * sizeof(Choice));
}

/* Only a lone Source has a second tensor or a pool. */
static Source some_source(Draft *draft) {
    Source source = {some_width(draft, draft->job.source_channel)};
    source.type = some_type(draft);
    int64_t count = draft->job.rows * source.channels;
    bool is_alone = draft->job.source_count == 1;
    if (is_alone && draft->job.rows % 4 == 0 && below(draft, 3) == 0)
        add_pool(draft, &source);
    source.data = some_values(draft, source.pool ? count / 4 : count, source.type);
    if (below(draft, 2))
        return source;
    source.scale = some_values(draft, source.channels, TYPE_F32);
    source.shift = some_values(draft, source.channels, TYPE_F32);
    if (is_alone && (source.pool || below(draft, 2))) {
        source.second = some_values(draft, count, source.type);
        source.second_scale = some_values(draft, source.channels, TYPE_F32);
    } else if (below(draft, 2)) {
        source.activation = some_activation(draft);
    }
    return source;
}

static void add_gate(Draft *draft, Sink *sink) {
    sink->gate.activation = some_activation(draft);
    sink->gate.data = some_values(draft, sink->rows * sink->channels, sink->type);
    draft->partner = last_on_host(draft);
    if (below(draft, 2)) {
        sink->gate.scale = some_values(draft, sink->channels, TYPE_F32);
        sink->gate.shift = some_values(draft, sink->channels, TYPE_F32);
    }
}

/* The CPU makes no sums, since the test adds up its results. */
static void add_sums(Draft *draft, Sink *sink) {
    Sums sums = {.partner = sink->gate.data, .center = some_values(draft, sink->channels, TYPE_F32)};
    draft->center = last_on_host(draft);
    if (sums.partner && below(draft, 2)) {
        sums.partner = some_values(draft, sink->rows * sink->channels, sink->type);
        draft->partner = last_on_host(draft);
    }
    if (!draft->device->accelerator)
        return;
    SumsLayout layout =
        draft->device->backend->sums_layout(draft->device, &(SumsShape){sink->rows, sink->channels});
    draft->slots = allocate(layout.bytes, 1);
    sums.slots = place(draft, draft->slots, layout.bytes);
    sums.slot_count = layout.slot_count;
    sink->sums = sums;
}

static Sink some_sink(Draft *draft) {
    Sink sink = {some_width(draft, draft->job.sink_channel), .rows = draft->job.rows};
    sink.type = some_type(draft);
    sink.data = some_values(draft, sink.rows * sink.channels, sink.type);
    draft->result = last_on_host(draft);
    enum { BARE, ACTIVATED, SCALED, GATED, KINDS } kind = below(draft, KINDS);
    if (kind == SCALED) {
        sink.scale = some_values(draft, sink.channels, TYPE_F32);
        sink.shift = some_values(draft, sink.channels, TYPE_F32);
    }
    if (kind == ACTIVATED || kind == SCALED)
        sink.activation = some_activation(draft);
    if (kind == GATED)
        add_gate(draft, &sink);
    if (kind != BARE && below(draft, 2))
        sink.addend = below(draft, 2) ? sink.data : some_values(draft, sink.rows * sink.channels, sink.type);
    if ((kind == BARE || kind == GATED) && below(draft, 2))
        add_sums(draft, &sink);
    return sink;
}

static void run_draft(Draft *draft) {
    static const int PACKS[] = {1, 2, 3, 5, 16, 17, 37, 131};
    Transfer *job = &draft->job;
    draft->has_f32 = below(draft, 4) == 0;
    draft->grain = below(draft, 5) ? 8 : 1;
    job->channels = draft->grain * PACKS[below(draft, COUNT_OF(PACKS))];
    job->rows = 1 + below(draft, below(draft, 2) ? 8 : MOST_VALUES / job->channels);
    job->source_channel = below(draft, 4) ? 0 : draft->grain;
    job->sink_channel = below(draft, 4) ? 0 : 2 * draft->grain;
    job->source_count = below(draft, 4) ? 1 : 2 + (below(draft, 3) == 0);
    for (int index = 0; index < job->source_count; index++)
        draft->sources[index] = some_source(draft);
    job->sources = draft->sources;
    job->sink = some_sink(draft);
    draft->device->backend->transfer(draft->device, job);
    for (int index = 0; index < draft->array_count; index++)
        take_back(draft->device, draft->arrays[index]);
}

/* On CUDA, each channel has a run of slots, and a slot is two floats. */
static void expect_sums(const Draft *gpu, const Draft *cpu, int trial) {
    const Transfer *job = &gpu->job;
    int slots = job->sink.sums.slot_count;
    for (int64_t channel = job->sink_channel; channel < job->sink_channel + job->channels; channel++) {
        double left[2] = {}, size = 1;
        for (int64_t at = channel; at < job->rows * job->sink.channels; at += job->sink.channels) {
            double centred = (cpu->partner ? cpu->partner : cpu->result)[at] - cpu->center[channel];
            double value = cpu->partner ? cpu->result[at] : centred;
            left[0] += value;
            left[1] += value * centred;
            size += fabs(value) + fabs(value * centred);
        }
        for (int at = 0; at < 2 * slots; at++)
            left[at % 2] -= gpu->slots[2 * channel * slots + at];
        if (!(fabs(left[0]) + fabs(left[1]) <= 1e-5 * size))
            FAIL_TEST("trial %d: channel %ld's sums are off by %g and %g", trial, channel, left[0], left[1]);
    }
}

/* The other channels too, which must not change. */
static void expect_values(const Draft *gpu, const Draft *cpu, int trial) {
    const Sink *sink = &gpu->job.sink;
    for (int64_t at = 0; at < sink->rows * sink->channels; at++) {
        float actual = value_at(gpu->result, at, sink->type), expected = cpu->result[at];
        if (!(fabsf(actual - expected) <=
              2e-5F + (sink->type == TYPE_BF16 ? 0x1p-8F : 1e-5F) * fabsf(expected)))
            FAIL_TEST("trial %d: value %ld is %g, and not %g", trial, at, actual, expected);
    }
}

static void transfers_match_the_cpus(void **) {
    Device *devices[] = {setup_open(cuda_setup()), setup_open((Setup){"generic", 1})};
    for (int trial = 0; trial < TRIALS; trial++) {
        Draft drafts[2];
        for (int side = 0; side < 2; side++) {
            drafts[side] = (Draft){devices[side], random_stream(1, RANDOM_SYNTHETIC, (uint64_t)trial)};
            run_draft(&drafts[side]);
        }
        expect_values(&drafts[0], &drafts[1], trial);
        if (drafts[0].slots)
            expect_sums(&drafts[0], &drafts[1], trial);
        for (const Draft *draft = drafts; draft < drafts + 2; draft++)
            for (int index = 0; index < draft->array_count; index++)
                free(draft->arrays[index].host);
    }
    device_close(devices[0]);
    device_close(devices[1]);
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(transfers_match_the_cpus)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
