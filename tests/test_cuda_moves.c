/*
 * The primitives that move, pick and count values, on CUDA against the CPU, at sizes that take wide loads,
 * several blocks or several passes. test_copy has most cases of the strided copy.
 */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "compute/backend.h"
#include "cpu/cpu.h"

#include <stdlib.h>

enum { MAX_ARRAYS = 8 };

/* One run of a case on one device. Both runs draw the same numbers, and all their tensors are compared. */
typedef struct {
    Device *device;
    const Backend *backend;
    Random random;
    Shipment arrays[MAX_ARRAYS];
    int64_t compared[MAX_ARRAYS]; /* floats */
    int array_count;
} Run;

/* It takes the host's array over. */
static void *on_device(Run *run, void *host, size_t bytes) {
    assert_in_range(run->array_count, 0, MAX_ARRAYS - 1);
    run->arrays[run->array_count] = lend(run->device, host, bytes);
    return run->arrays[run->array_count++].device;
}

static void *table(Run *run, const void *items, size_t bytes) {
    return on_device(run, memcpy(allocate(bytes, 1), items, bytes), bytes);
}

static void *workspace(Run *run, size_t bytes) {
    return bytes ? on_device(run, memset(allocate(bytes, 1), 0xff, bytes), bytes) : nullptr;
}

static float *tensor(Run *run, float *values, int64_t count) {
    float *lent = on_device(run, values, (size_t)count * sizeof(float));
    run->compared[run->array_count - 1] = count;
    return lent;
}

static float *uniform(Run *run, int64_t count, float low, float high) {
    float *values = allocate((size_t)count, sizeof(float));
    for (int64_t i = 0; i < count; i++)
        values[i] = random_uniform(&run->random, low, high);
    return values;
}

static float *noise(Run *run, int64_t count) {
    return tensor(run, uniform(run, count, -1, 1), count);
}

/* These add up exactly in any order. */
static float *whole_numbers(Run *run, int64_t count) {
    float *values = uniform(run, count, -8, 9);
    for (int64_t i = 0; i < count; i++)
        values[i] = floorf(values[i]);
    return tensor(run, values, count);
}

typedef void Case(Run *run, int variant);

static Run finished(Device *device, Case *queue, int variant) {
    Run run = {device, device->backend, {(uint64_t)variant}};
    queue(&run, variant);
    for (int array = 0; array < run.array_count; array++)
        take_back(device, run.arrays[array]);
    return run;
}

static bool is_near(float found, float expected, float tolerance) {
    return found == expected || (isnan(found) && isnan(expected)) ||
           fabsf(found - expected) <= tolerance * fmaxf(1, fabsf(expected));
}

static void compare(Case *queue, int variants, float tolerance) {
    Error error;
    Device *gpu = setup_open(cuda_setup()), *cpu = cpu_open(1, nullptr, TYPE_F32, &error);
    assert_succeeds(cpu, error);
    for (int variant = 0; variant < variants; variant++) {
        Run reference = finished(cpu, queue, variant), tried = finished(gpu, queue, variant);
        for (int array = 0; array < reference.array_count; array++) {
            const float *expected = reference.arrays[array].host, *found = tried.arrays[array].host;
            for (int64_t i = 0; i < reference.compared[array]; i++)
                if (!is_near(found[i], expected[i], tolerance))
                    FAIL_TEST("variant %d, array %d, value %ld: %.9g, and on the CPU %.9g", variant, array,
                              (long)i, found[i], expected[i]);
        }
        for (int array = 0; array < MAX_ARRAYS; array++) {
            free(reference.arrays[array].host);
            free(tried.arrays[array].host);
        }
    }
    device_close(cpu);
    device_close(gpu);
}

/* ---- Copying ---- */

/* Square tiles, tall ones and flat ones, and more of them than the emulator has blocks. */
static void transpose(Run *run, int variant) {
    int64_t rows = (const int[]){290, 30001, 3}[variant], columns = 90003 / rows;
    Copy job = {noise(run, rows * columns), {2, {rows, columns}, {1, rows}}, .accumulate = variant == 1};
    job.to = noise(run, rows * columns);
    job.to_view = (View){2, {rows, columns}, {columns, 1}};
    run->backend->copy(run->device, &job);
}

static void large_matrices_are_transposed(void **) {
    compare(transpose, 3, 0);
}

/* ---- Random values ---- */

constexpr uint64_t KEY = 0x9b1deb4d3b7d4badU;

/* A tail after the packs, an address that allows none, one draw for all, and nothing kept. */
static void drop(Run *run, int variant) {
    enum { COUNT = 150005 };
    int skip = variant == 1;
    Drop job = {COUNT - skip, variant == 3 ? 1 : 0.3F, table(run, &KEY, sizeof KEY),
                .entirety = variant == 2};
    job.from = noise(run, COUNT) + skip;
    job.to = noise(run, COUNT);
    run->backend->drop(run->device, &job);
}

static void draw(Run *run, int variant) {
    Draw job = {(Distribution)variant, 1, 3, table(run, &KEY, sizeof KEY), 20001};
    job.to = noise(run, job.count);
    run->backend->draw(run->device, &job);
}

static void random_values_are_those_of_the_cpu(void **) {
    compare(drop, 4, 0);
    compare(draw, 2, 1e-5F);
}

/* ---- Gathering ---- */

static const Gather GATHERS[] = {
    {1, 50, 5000, 16, 1},
    {1, 700, 2049, 24, 1, .accumulate = true},
    {6, 9, 1100, 3, 2, .wraps = true},
    {70, 5, 3, 8, 1, .wraps = true, .accumulate = true},
    {3, 1, 1, 1, 3},
};

/* Most are for a few popular rows. Some are fractions, outside the table, or no numbers. */
static float *indices_for(Run *run, const Gather *job) {
    int64_t count = job->blocks / job->blocks_per_list * job->picks;
    float *indices = uniform(run, count, 0, 1), rows = (float)job->rows;
    for (int64_t i = 0; i < count; i++)
        indices[i] =
            i % 7 == 6 ? floorf((indices[i] - 0.5F) * 12 * rows) / 4 : floorf(powf(indices[i], 6) * rows);
    if (count > 10)
        indices[10] = NAN;
    return tensor(run, indices, count);
}

static void gather_and_scatter(Run *run, int variant) {
    Gather job = GATHERS[variant];
    int64_t table_floats = job.blocks * job.rows * job.width,
            picked_floats = job.blocks * job.picks * job.width;
    job.indices = indices_for(run, &job);
    job.from = whole_numbers(run, table_floats);
    job.to = noise(run, picked_floats);
    run->backend->gather(run->device, &job);
    job.from = whole_numbers(run, picked_floats);
    job.to = whole_numbers(run, table_floats);
    job.workspace = workspace(run, run->backend->scatter_bytes(run->device, &job));
    run->backend->scatter(run->device, &job);
}

static void rows_are_gathered_and_scattered_exactly(void **) {
    compare(gather_and_scatter, COUNT_OF(GATHERS), 0);
}

/* ---- Resampling ---- */

/* An output has from none to three taps. */
static Mixing any_mixing(Run *run, int inputs, int outputs) {
    int32_t *starts = allocate((size_t)outputs + 1, sizeof *starts), count = 0;
    Tap *taps = allocate(3 * (size_t)outputs, sizeof *taps);
    for (int output = 0; output < outputs; starts[++output] = count)
        for (int64_t left = random_below(&run->random, 4); left > 0; left--, count++) {
            taps[count] = (Tap){output, (int32_t)random_below(&run->random, inputs)};
            taps[count].weight = random_uniform(&run->random, -1, 1);
        }
    Mixing mixing = {inputs, outputs, on_device(run, starts, ((size_t)outputs + 1) * sizeof *starts)};
    mixing.taps = on_device(run, taps, 3 * (size_t)outputs * sizeof *taps);
    return mixing;
}

static void resize(Run *run, int variant) {
    Resize job = {3, variant ? 24 : 5, any_mixing(run, 13, 26)};
    job.x = any_mixing(run, 40, 17);
    job.from = noise(run, (int64_t)job.batch * job.y.inputs * job.x.inputs * job.channels);
    job.to = noise(run, (int64_t)job.batch * job.y.outputs * job.x.outputs * job.channels);
    job.workspace = workspace(run, run->backend->resize_bytes(run->device, &job));
    run->backend->resize(run->device, &job);
}

/* More boxes than a warp has threads, more bins, more channels, and one map for several samples' boxes. */
static const RoiAlign ALIGNS[] = {
    {2, 7, 6, 16, 70, 2, 3, 70, 35},
    {2, 5, 4, 35, 6, 34, 33, 3, 3},
    {1, 9, 8, 264, 8, 2, 2, 8, 4},
};

static void roi_align(Run *run, int variant) {
    RoiAlign job = ALIGNS[variant];
    int64_t box_floats = (int64_t)job.box_count * BOX_FIELDS;
    int64_t map_floats = (int64_t)job.maps * job.height * job.width * job.channels;
    float *boxes = uniform(run, box_floats, -0.1F, 0.8F);
    if (job.box_count > 3)
        memcpy(boxes, (float[]){NAN, 0, 1, 1, -20, -30, 50, 60, 0, 0, INFINITY, 1},
               sizeof(float[3][BOX_FIELDS]));
    job.boxes = tensor(run, boxes, box_floats);
    job.from = noise(run, map_floats);
    job.to = noise(run, (int64_t)job.outputs * job.bin_rows * job.bin_columns * job.channels);
    run->backend->roi_align(run->device, &job);
    job.from = job.to;
    job.to = noise(run, map_floats);
    run->backend->roi_align_backward(run->device, &job);
}

static void images_are_resampled_alike(void **) {
    compare(resize, 2, 1e-5F);
    compare(roi_align, COUNT_OF(ALIGNS), 1e-4F);
}

/* A detector's neck, whose last resize gives the net's output. The convolutions are linear, so no slope can
 * flip. */
static Trial neck_after_one_step(int filters, Setup setup) {
    char *cfg = format_text("[net] channels=3 height=10 width=6\n"
                            "[conv] name=fine filters=%d activation=linear\n"
                            "[conv] name=coarse filters=%d size=3 stride=2 pad=1 activation=linear\n"
                            "[upsample]\n[route] layers=-1,fine\n[conv] filters=%d activation=linear\n"
                            "[resize] size=7,9 mode=bilinear\n[cost] type=sse\n",
                            filters, filters, filters);
    Trial trial = trial_open("neck", cfg, 0, setup, 1);
    free(cfg);
    trial_plan(&trial, NET_TRAIN, 2);
    trial_feed(&trial, 0, 0);
    Pass pass = {.scored = true, .loss_scale = 1};
    net_forward(trial.net, &pass);
    net_backward(trial.net, &pass);
    return trial;
}

static void assert_near_in_bf16(Values found, Values expected) {
    float largest = 0;
    for (int64_t i = 0; i < expected.count; i++)
        largest = fmaxf(largest, fabsf(expected.items[i]));
    assert_true(largest > 0);
    for (int64_t i = 0; i < expected.count; i++)
        assert_true(fabsf(found.items[i] - expected.items[i]) <= 0.03F * largest);
    free(found.items);
    free(expected.items);
}

static void a_convolutions_result_is_resized_in_bf16(void **) {
    Setup narrow = cuda_setup(), cpu = {cpu_instruction_sets()[0], 1, true};
    narrow.precision = TYPE_BF16;
    narrow.buffers_apart = true;
    for (int filters = 5; filters <= 16; filters += 11) {
        Trial tried = neck_after_one_step(filters, narrow), reference = neck_after_one_step(filters, cpu);
        assert_near_in_bf16(trial_output(&tried), trial_output(&reference));
        const Parameters *found = net_parameters(tried.net), *expected = net_parameters(reference.net);
        for (int index = 0; index < expected->count; index++)
            assert_near_in_bf16(parameter_values(&found->list[index], found->gradients),
                                parameter_values(&expected->list[index], expected->gradients));
        trial_close(&tried);
        trial_close(&reference);
    }
}

/* ---- Suppression ---- */

static const Suppression SUPPRESSIONS[] = {{2, 2100, 6, 0.3F, -1}, {70, 33, 5, 0.1F}, {1, 512, 5, 1}};

/* Whole numbers make the areas exact, and many scores equal. */
static void suppress(Run *run, int variant) {
    Suppression job = SUPPRESSIONS[variant];
    int64_t rows = (int64_t)job.lists * job.rows;
    float *from = uniform(run, rows * job.fields, 0, 60);
    for (int64_t i = 0; i < rows * job.fields; i++)
        from[i] = floorf(i % job.fields < 1 + BOX_WIDTH ? from[i] - 30 : from[i] / 4);
    job.from = tensor(run, from, rows * job.fields);
    job.sources = noise(run, rows);
    job.to = noise(run, rows * job.fields);
    job.workspace = workspace(run, (size_t)rows * SUPPRESSION_ROW_BYTES);
    run->backend->suppress(run->device, &job);
}

static void the_same_boxes_are_kept(void **) {
    compare(suppress, COUNT_OF(SUPPRESSIONS), 0);
}

/* ---- Sums ---- */

static const Scan SCANS[] = {{3, 4500, 1}, {150, 37, 1}, {300, 5, 1},
                             {2, 700, 3},  {2, 300, 21}, {3, 19, 900}};

static void scan(Run *run, int variant) {
    Scan job = SCANS[variant / 2];
    job.reverse = variant % 2;
    job.exclusive = variant % 3 == 0;
    job.from = whole_numbers(run, job.outer * job.length * job.inner);
    job.to = noise(run, job.outer * job.length * job.inner);
    run->backend->scan(run->device, &job);
}

/* Runs that stop short of the row's end, that pass it, that are long, and as many as a block has threads. */
static const struct {
    RunSums job;
    float longest;
} RUNS[] = {
    {{9, 2000, 600}, 6}, {{9, 900, 600}, 6}, {{5, 3000, 11}, 400}, {{3, 700, 256}, 5}, {{700, 9, 3}, 1e12F}};

static void sum_and_spread_runs(Run *run, int variant) {
    RunSums job = RUNS[variant].job;
    float *sizes = uniform(run, job.runs, -1, RUNS[variant].longest);
    sizes[1] = NAN;
    job.sizes = tensor(run, sizes, job.runs);
    job.from = whole_numbers(run, job.rows * job.length);
    job.to = noise(run, job.rows * job.runs);
    run->backend->sum_runs(run->device, &job);
    job.from = noise(run, job.rows * job.runs);
    job.to = noise(run, job.rows * job.length);
    run->backend->spread_runs(run->device, &job);
}

static void running_sums_and_runs_are_exact(void **) {
    compare(scan, 2 * COUNT_OF(SCANS), 0);
    compare(sum_and_spread_runs, COUNT_OF(RUNS), 0);
}

/* ---- Histograms ---- */

enum { EDGES = 301 };

/* The second has more bins than a block counts for itself. */
static const Histogram HISTOGRAMS[] = {
    {BINS_EVEN, 13, -4, 6},  {BINS_EVEN, 8195, -8, 8}, {BINS_LOGARITHMIC, 8, 0.3F, 7, 3},
    {BINS_GIVEN, EDGES + 2}, {BINS_STATISTICS, 4},
};

static void histogram(Run *run, int variant) {
    Histogram job = HISTOGRAMS[variant];
    float edges[EDGES];
    for (int edge = 0; edge < EDGES; edge++)
        edges[edge] = floorf((float)edge / 2) / 8 - 7;
    job.edges = table(run, edges, sizeof edges);
    job.count = 30001;
    job.values = whole_numbers(run, job.count);
    job.counts = noise(run, job.bins);
    job.workspace = workspace(run, run->backend->histogram_bytes(run->device, &job));
    run->backend->histogram(run->device, &job);
}

static void values_are_counted_exactly(void **) {
    compare(histogram, COUNT_OF(HISTOGRAMS), 0);
}

/* ---- LSSC ---- */

/* Halves that are normal, subnormal, and too small for the values. */
static void compress_and_decompress(Run *run, int variant) {
    Lssc job = {image_shape(2, 19, 22, 17)};
    int64_t count = shape_count(job.shape);
    float bound = (const float[]){1, 0x1p-15F, 0x1p17F}[variant];
    job.values = tensor(run, uniform(run, count, -bound, bound), count);
    job.code = workspace(run, lssc_bytes(job.shape));
    run->backend->compress(run->device, &job);
    job.values = noise(run, count);
    run->backend->decompress(run->device, &job);
}

static void images_lose_the_same_detail(void **) {
    compare(compress_and_decompress, 3, 0);
}

/* ---- Windows ---- */

/* The windows overlap, list frames twice or none at all, and leave outputs out. */
static void pool_frames(Run *run, int variant) {
    static const FrameWindow WINDOWS[] = {
        {0, 50, 0, 2, 0.02F, 4}, {30, 40, 2, 1, 0.025F, 3}, {70, 0, 3, 1, 1, 0}, {60, 20, 5, 3, 0.05F, 2}};
    FramePooling job = {3, 45, 8, variant ? 2 : 150, COUNT_OF(WINDOWS), 3, !variant, 1e-4F};
    int32_t frames[80];
    for (int item = 0; item < COUNT_OF(frames); item++)
        frames[item] = (int32_t)random_below(&run->random, job.input_frames);
    int64_t inputs = (int64_t)job.sequences * job.input_frames * job.features;
    int64_t outputs = pooled_features(&job) * job.sequences * job.output_frames;
    job.windows = table(run, WINDOWS, sizeof WINDOWS);
    job.frames = table(run, frames, sizeof frames);
    job.input = noise(run, inputs);
    job.output = noise(run, outputs);
    run->backend->pool_frames(run->device, &job);
    job.output_gradient = noise(run, outputs);
    job.input_gradient = noise(run, inputs);
    run->backend->pool_frames(run->device, &job);
}

static void response(Run *run, int variant) {
    Response job = {
        variant ? 7 : 500, variant ? 300 : 37, 1 + 40 * variant, 2, 0.3F, variant ? 0.6F : 0.75F, 2};
    job.input = noise(run, job.rows * job.channels);
    job.result = noise(run, job.rows * job.channels);
    const float *gradient = noise(run, job.rows * job.channels);
    float *input_gradient = noise(run, job.rows * job.channels);
    job.workspace = workspace(run, run->backend->response_bytes(run->device, &job));
    run->backend->response(run->device, &job);
    job.output_gradient = gradient;
    job.result = input_gradient;
    run->backend->response(run->device, &job);
}

static void windows_of_frames_and_of_channels_agree(void **) {
    compare(pool_frames, 2, 1e-5F);
    compare(response, 2, 1e-5F);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_matrices_are_transposed),
        cmocka_unit_test(random_values_are_those_of_the_cpu),
        cmocka_unit_test(rows_are_gathered_and_scattered_exactly),
        cmocka_unit_test(images_are_resampled_alike),
        cmocka_unit_test(a_convolutions_result_is_resized_in_bf16),
        cmocka_unit_test(the_same_boxes_are_kept),
        cmocka_unit_test(running_sums_and_runs_are_exact),
        cmocka_unit_test(values_are_counted_exactly),
        cmocka_unit_test(images_lose_the_same_detail),
        cmocka_unit_test(windows_of_frames_and_of_channels_agree),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
