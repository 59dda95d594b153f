#include "data/loader.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/resident.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MAX_TRIES = 64,            /* to find a readable sample for one row */
    VALUES_PER_TASK = 1 << 13, /* small samples are handed out several at a time */
    UNREADABLE = -1,
};

struct Loader {
    Pipeline pipeline;
    Resident *resident; /* Null while the samples stream */
    const Dataset *dataset;
    DataSettings settings;
    Pool *pool;
    bool training, skip_unreadable;
    int64_t sample_values;
    Pages scratch; /* two samples for each thread */

    int *order; /* of `epoch`, when shuffling */
    int64_t epoch;
    long disk_reads; /* of the process, as of the last batch */

    _Atomic(char *) *problems; /* for each sample of the split: why it is unreadable, or null */
    bool *reported;
    atomic_int found;
    int reported_count;
};

/* One call of loader_fill. */
typedef struct {
    Loader *loader;
    Batch *batch;
    int64_t position;
    int *samples; /* for the rows, and then for as many rows of the next batch as it has */
    int rows, next_rows, tasks;
} Job;

static Loader *loader_create(const LoaderSetup *setup, const Augmentation *augmentation, Error *error) {
    Pipeline pipeline;
    if (!pipeline_open(&pipeline, setup, augmentation, error))
        return nullptr;
    size_t count = (size_t)pipeline.split->count;
    Loader *loader = allocate(1, sizeof *loader);
    *loader = (Loader){.pipeline = pipeline,
                       .dataset = setup->dataset,
                       .settings = setup->settings,
                       .pool = setup->pool,
                       .sample_values = shape_count(setup->preprocessing.input),
                       .epoch = -1,
                       .problems = allocate(count, sizeof *loader->problems),
                       .reported = allocate(count, sizeof *loader->reported)};
    size_t scratch_bytes =
        2 * sizeof(float) * (size_t)(round_up(loader->sample_values, 32) * pool_threads(setup->pool));
    if (pages_reserve(&loader->scratch, scratch_bytes, "loading batches", error))
        return loader;
    loader_destroy(loader);
    return nullptr;
}

static bool check_trainable(const LoaderSetup *setup, Error *error) {
    const Dataset *dataset = setup->dataset;
    if (dataset->classes.count == 1)
        return FAIL_AT(error, ((Place){dataset->path, 0}),
                       "there is only the class '%s'; training needs at least two",
                       dataset->classes.items[0]);
    bool unused = !setup->preprocessing.pictures || !setup->preprocessing.input.channels_last;
    if (unused && setup->preprocessing.mean.count + setup->preprocessing.std.count > 0)
        notice("%s: mean and std apply only to pictures; these arrays go into the net as they are",
               dataset->path);
    return true;
}

Loader *loader_for_training(const LoaderSetup *setup, const Augmentation *augmentation, Error *error) {
    Loader *loader = check_trainable(setup, error) ? loader_create(setup, augmentation, error) : nullptr;
    if (!loader)
        return nullptr;
    loader->training = loader->skip_unreadable = true;
    if (setup->settings.shuffle)
        loader->order = allocate((size_t)loader->pipeline.split->count, sizeof *loader->order);
    return loader;
}

Loader *loader_for_evaluation(const LoaderSetup *setup, bool skip_unreadable, Error *error) {
    static const Augmentation none = {.aspect = 1, .saturation = 1, .exposure = 1};
    Loader *loader = loader_create(setup, &none, error);
    if (loader)
        loader->skip_unreadable = skip_unreadable;
    return loader;
}

void loader_destroy(Loader *loader) {
    if (!loader)
        return;
    for (int i = 0; i < loader->pipeline.split->count; i++)
        free(loader->problems[i]);
    free(loader->problems);
    free(loader->reported);
    free(loader->order);
    pages_release(&loader->scratch);
    resident_destroy(loader->resident);
    pipeline_close(&loader->pipeline);
    free(loader);
}

const Dataset *loader_dataset(const Loader *loader) {
    return loader->dataset;
}

const Split *loader_split(const Loader *loader) {
    return loader->pipeline.split;
}

static Random stream(const Loader *loader, RandomUse use, int64_t index) {
    return random_stream((uint64_t)loader->settings.seed, use, (uint64_t)index);
}

static int sample_at(Loader *loader, int64_t position) {
    int count = loader->pipeline.split->count;
    if (!loader->order)
        return (int)(position % count);
    if (loader->epoch != position / count) {
        loader->epoch = position / count;
        random_order(stream(loader, RANDOM_SHUFFLE, loader->epoch), loader->order, count);
    }
    return loader->order[position % count];
}

static void note_problem(void *context, int sample, const Error *error) {
    Loader *loader = context;
    char *none = nullptr, *problem = format_text("%s", error->message);
    if (atomic_compare_exchange_strong(&loader->problems[sample], &none, problem))
        atomic_fetch_add(&loader->found, 1);
    else
        free(problem);
}

/* Where a thread makes up one row. For resident samples it only lists the row's ingredients. */
typedef struct {
    float *input, *scratch, *other;
    Ingredient *ingredients;
    int listed;
} Workspace;

/* A failure leaves `random` alone, so it makes no difference whether the problem was known already. */
static bool try_sample(Loader *loader, Showing showing, Random *random, Workspace *space, float *values) {
    if (atomic_load(&loader->problems[showing.index]))
        return false;
    if (space->ingredients) {
        space->ingredients[space->listed++] = resident_draw(loader->resident, showing, random);
        return true;
    }
    Random advanced = *random;
    Error error;
    if (pipeline_run(&loader->pipeline, showing, &advanced, space->scratch, values, &error)) {
        *random = advanced;
        return true;
    }
    note_problem(loader, showing.index, &error);
    return false;
}

/* Returns the sample that it loaded, which in training may be a stand-in, or UNREADABLE. */
static int load_sample(Loader *loader, Showing showing, Random *random, Workspace *space, float *values) {
    for (int tries = loader->training ? MAX_TRIES : 1; tries > 0; tries--) {
        if (try_sample(loader, showing, random, space, values))
            return showing.index;
        showing.index = (int)random_below(random, loader->pipeline.split->count);
    }
    return UNREADABLE;
}

static void add_target(const Job *job, int row, int sample, float share) {
    const Loader *loader = job->loader;
    if (job->batch->targets)
        job->batch->targets[(size_t)row * loader->dataset->classes.count +
                            loader->pipeline.split->samples[sample].label] += share;
}

static int load_partner(Loader *loader, Random *random, Workspace *space) {
    Showing partner = {(int)random_below(random, loader->pipeline.split->count)};
    partner.mirrored = random_below(random, 2);
    return load_sample(loader, partner, random, space, space->other);
}

static void blend_partner(Workspace *space, Shape shape, float share) {
    if (space->ingredients)
        space->ingredients[space->listed - 1].share = share;
    else
        augment_blend(share, shape, space->other, space->input);
}

static void paste_partner(Workspace *space, Shape shape, Patch patch) {
    if (space->ingredients)
        space->ingredients[space->listed - 1].patch = patch;
    else
        augment_paste(patch, shape, space->other, space->input);
}

/* Mixes other samples into the row's own, and gives each its share of the target. */
static bool mix_row(const Job *job, int row, int sample, Workspace *space) {
    Loader *loader = job->loader;
    const Augmentation *augmentation = &loader->pipeline.augmentation;
    Shape shape = loader->pipeline.preprocessing.input;
    Random random = stream(loader, RANDOM_MIXUP, job->position + row);
    int blended = augmentation->mixup > 0 ? load_partner(loader, &random, space) : sample;
    if (blended == UNREADABLE)
        return false;
    float blend = augmentation->mixup > 0 ? augment_draw_blend(augmentation, &random) : 0;
    if (augmentation->mixup > 0)
        blend_partner(space, shape, blend);
    float uncovered = 1;
    Patch patches[MAX_PATCHES];
    for (int i = 0, count = augment_draw_patches(augmentation, &random, shape, patches); i < count; i++) {
        int pasted = load_partner(loader, &random, space);
        if (pasted == UNREADABLE)
            return false;
        paste_partner(space, shape, patches[i]);
        float area = augment_patch_share(patches[i], shape);
        add_target(job, row, pasted, area);
        uncovered -= area;
    }
    add_target(job, row, blended, uncovered * blend);
    add_target(job, row, sample, uncovered * (1 - blend));
    return true;
}

static int fill_row(const Job *job, int row, Workspace *space) {
    Random random = stream(job->loader, RANDOM_AUGMENT, job->position + row);
    /* A sample that is mirrored in every other epoch teaches faster than one that is mirrored by chance. */
    int64_t epoch = (job->position + row) / job->loader->pipeline.split->count;
    Random own = stream(job->loader, RANDOM_MIRROR, job->samples[row]);
    Showing showing = {job->samples[row], (random_below(&own, 2) + epoch) % 2};
    int sample = load_sample(job->loader, showing, &random, space, space->input);
    return sample != UNREADABLE && mix_row(job, row, sample, space) ? sample : UNREADABLE;
}

static void fill_rows(void *context, int task, int thread) {
    const Job *job = context;
    int64_t stride = round_up(job->loader->sample_values, 32);
    float *scratch = (float *)job->loader->scratch.data + 2 * stride * thread;
    Range rows = range_part(job->rows, 1, job->tasks, task);
    for (int row = (int)rows.first; row < rows.first + rows.count; row++) {
        float *input = job->batch->inputs + row * job->loader->sample_values;
        job->samples[row] = fill_row(job, row, &(Workspace){input, scratch, scratch + stride});
        if (row < job->next_rows)
            pipeline_read_ahead(&job->loader->pipeline, job->samples[job->rows + row]);
    }
}

/* Goes by the split's order, not by which thread came first. `stuck` says that some row found no sample. */
static bool report_problems(Loader *loader, bool stuck, Error *error) {
    int count = loader->pipeline.split->count;
    int most = loader->training ? MAX(count / 100, MIN(count / 4, 20)) : count - 1;
    const char *problem = nullptr;
    for (int i = 0; i < count && (loader->reported_count < loader->found || (stuck && !problem)); i++) {
        problem = loader->problems[i] ? loader->problems[i] : problem;
        if (!loader->problems[i] || loader->reported[i])
            continue;
        if (!loader->skip_unreadable)
            return FAIL(error, "%s", problem);
        notice("skipping %s", problem);
        loader->reported[i] = true;
        if (++loader->reported_count > most) {
            stuck = true;
            break;
        }
    }
    return !stuck ||
           FAIL_AT(error, ((Place){loader->dataset->path, 0}),
                   "too many unreadable samples in the %s split, %d so far of %d; repair or remove them",
                   split_names[loader->pipeline.split - loader->dataset->splits], loader->found, count);
}

bool loader_move_to_device(Loader *loader, Device *device, int batch, size_t room, Error *error) {
    if (loader->settings.cache_mib >= 0)
        room = MIN(room, cache_budget(loader->settings.cache_mib));
    loader->resident =
        resident_create(&(ResidentSetup){&loader->pipeline, device, batch, room, note_problem, loader});
    return device_wait(device, error) && report_problems(loader, false, error);
}

size_t loader_device_bytes(const Loader *loader) {
    return loader->resident ? resident_bytes(loader->resident) : 0;
}

void loader_mirror_on_device(Loader *loader) {
    resident_mirror(loader->resident);
}

static void move_input(const Job *job, int from, int to) {
    const Loader *loader = job->loader;
    size_t values = (size_t)loader->sample_values;
    if (loader->resident)
        memcpy(resident_row(loader->resident, to), resident_row(loader->resident, from),
               (size_t)augmentation_ingredients(&loader->pipeline.augmentation) * sizeof(Ingredient));
    else
        memcpy(job->batch->inputs + to * values, job->batch->inputs + from * values, values * sizeof(float));
}

/* Moves the readable rows together, and returns their number. */
static int close_gaps(const Job *job) {
    const Batch *batch = job->batch;
    size_t classes = (size_t)job->loader->dataset->classes.count;
    int kept = 0;
    for (int row = 0; row < job->rows; row++) {
        if (job->samples[row] == UNREADABLE)
            continue;
        if (kept < row)
            move_input(job, row, kept);
        if (kept < row && batch->targets)
            memcpy(batch->targets + kept * classes, batch->targets + row * classes, classes * sizeof(float));
        if (batch->samples)
            batch->samples[kept] = job->samples[row];
        kept++;
    }
    return kept;
}

/* Asking for a small file ahead costs a fifth of loading it, in vain while the system has the files cached.
 */
static bool worth_reading_ahead(Loader *loader) {
    struct rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    long before = loader->disk_reads;
    loader->disk_reads = usage.ru_inblock + usage.ru_majflt;
    return loader->disk_reads != before;
}

static void fill_on_host(Job *job) {
    job->tasks = (int)MIN(divide_up(job->rows * job->loader->sample_values, VALUES_PER_TASK), job->rows);
    if (job->tasks > 0)
        pool_run(job->loader->pool, job->tasks, fill_rows, job);
    job->batch->count = close_gaps(job);
}

/* Drawing a batch's choices takes one thread less time than it would to wake the others. */
static void fill_on_device(const Job *job) {
    Resident *resident = job->loader->resident;
    resident_start_batch(resident, job->batch->size);
    for (int row = 0; row < job->rows; row++)
        job->samples[row] = fill_row(job, row, &(Workspace){.ingredients = resident_row(resident, row)});
    job->batch->count = close_gaps(job);
    resident_compose(resident, job->batch->inputs);
}

bool loader_fill(Loader *loader, int64_t position, Batch *batch, Error *error) {
    int count = loader->pipeline.split->count;
    /* Reading ahead stops at the epoch's end, so that each order is drawn once. */
    int64_t end = loader->training ? round_up(position + batch->size, count) : count;
    Job job = {loader,
               batch,
               position,
               allocate(2 * (size_t)batch->size, sizeof(int)),
               .rows = (int)CLAMP(end - position, 0, batch->size),
               .next_rows = (int)CLAMP(end - position - batch->size, 0, batch->size)};
    if (loader->resident || !worth_reading_ahead(loader))
        job.next_rows = 0;
    int *samples = job.samples;
    for (int row = 0; row < job.rows + job.next_rows; row++)
        samples[row] = sample_at(loader, position + row);
    if (batch->targets)
        memset(batch->targets, 0, (size_t)batch->size * loader->dataset->classes.count * sizeof(float));
    if (loader->resident)
        fill_on_device(&job);
    else
        fill_on_host(&job);
    free(samples);
    return report_problems(loader, loader->training && batch->count < batch->size, error);
}
