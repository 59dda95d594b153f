#include "data/resident.h"

#include "data/array.h"
#include "data/source.h"

#include <stdlib.h>
#include <string.h>

enum { SAMPLES_PER_SURVEY = 4096, SHIPMENT_BYTES = 32 << 20 };

/* Where a sample is kept. A picture has the size that the host's cache would give it. */
typedef struct {
    int64_t offset;
    Size size, original;
} Shelf;

struct Resident {
    const Pipeline *pipeline;
    Device *device;
    Shelf *shelves; /* one more than there are samples, whose offset is the end */
    Pages samples, staging;
    Mirror ingredients;
    Composition job;
};

/* A run of samples, which the pool's threads work on. */
typedef struct {
    const ResidentSetup *setup;
    Resident *resident;
    int first;
    Pages bytes;
} Portion;

static Composition describe(const Pipeline *pipeline) {
    const Preprocessing *preprocessing = &pipeline->preprocessing;
    Shape shape = preprocessing->input;
    Composition job = {.ingredients_per_row = augmentation_ingredients(&pipeline->augmentation),
                       .width = shape.channels_last ? shape_width(shape) : 1,
                       .height = shape.channels_last ? shape_height(shape) : 1,
                       .has_pictures = pipeline_reads_pictures(pipeline),
                       .reframes = augmentation_reframes(&pipeline->augmentation),
                       .background = augment_background(preprocessing)};
    job.channels = (int)(shape_count(shape) / job.width / job.height);
    for (int channel = 0; job.has_pictures && channel < MIN(job.channels, MAX_COMPOSED_COLOURS); channel++)
        job.scalings[channel] = preprocess_scaling(preprocessing, channel);
    return job;
}

/* A file that cannot be read gets any size here, and is reported when it is decoded. */
static Size original_size(const Sample *sample) {
    const SampleSource *source = sample->source;
    if (source->array.items) {
        Shape shape = array_natural_shape(&source->array);
        return (Size){shape_width(shape), shape_height(shape)};
    }
    Image header;
    Error later;
    return image_probe(&header, source->files.items[sample->index], &later) ? header.original : (Size){1, 1};
}

static void survey_sample(void *context, int task, [[maybe_unused]] int thread) {
    const Portion *portion = context;
    const Resident *resident = portion->resident;
    Shelf *shelf = &resident->shelves[portion->first + task];
    shelf->size = (Size){resident->job.width, resident->job.height};
    if (resident->job.reframes) {
        shelf->original = original_size(&resident->pipeline->split->samples[portion->first + task]);
        shelf->size = pipeline_reduced_size(resident->pipeline, shelf->original);
    }
}

/* Gives up as soon as the samples so far suggest that the whole split is too large. */
static bool lay_out(Resident *resident, size_t room) {
    int count = resident->pipeline->split->count;
    int64_t pixel_bytes = resident->job.channels * (int64_t)(resident->job.has_pictures ? 1 : sizeof(float));
    for (int first = 0, end = 0; first < count; first = end) {
        end = first + MIN(count - first, SAMPLES_PER_SURVEY);
        pool_run(resident->device->pool, end - first, survey_sample,
                 &(Portion){.resident = resident, .first = first});
        for (Shelf *shelf = resident->shelves + first; shelf < resident->shelves + end; shelf++)
            shelf[1].offset = shelf->offset + pixel_bytes * shelf->size.width * shelf->size.height;
        if ((double)resident->shelves[end].offset / end * count > (double)room)
            return false;
    }
    return true;
}

static bool read_sample(const Resident *resident, int index, void *to, Error *error) {
    const Pipeline *pipeline = resident->pipeline;
    const Sample *sample = &pipeline->split->samples[index];
    if (!resident->job.has_pictures)
        return preprocess_array(&pipeline->preprocessing, &sample->source->array, sample->index, to, error);
    Image picture;
    if (!pipeline_read_reduced(pipeline, sample, &picture, error))
        return false;
    Size size = resident->shelves[index].size;
    bool as_surveyed = picture.width == size.width && picture.height == size.height;
    if (as_surveyed)
        memcpy(to, picture.pixels, image_bytes(&picture));
    image_free(&picture);
    return as_surveyed ||
           FAIL(error, "%s: the file changed while it was read", sample->source->files.items[sample->index]);
}

static void load_sample(void *context, int task, [[maybe_unused]] int thread) {
    const Portion *portion = context;
    const Shelf *first = &portion->resident->shelves[portion->first];
    char *to = (char *)portion->bytes.data + (first[task].offset - first->offset);
    Error problem;
    if (!read_sample(portion->resident, portion->first + task, to, &problem))
        portion->setup->unreadable(portion->setup->context, portion->first + task, &problem);
}

/* A part at a time, since the host may have less memory than the device. */
static bool ship_samples(Resident *resident, const ResidentSetup *setup, Error *error) {
    const Shelf *shelves = resident->shelves;
    int count = resident->pipeline->split->count;
    Portion portion = {setup, resident};
    bool shipped = true;
    for (int end = 0; shipped && end < count; portion.first = end) {
        int64_t start = shelves[portion.first].offset;
        for (end++; end < count && shelves[end + 1].offset - start <= SHIPMENT_BYTES;)
            end++;
        size_t bytes = (size_t)(shelves[end].offset - start);
        shipped = pages_reserve(&portion.bytes, bytes, "decoded samples", error);
        if (!shipped)
            break;
        pool_run(resident->device->pool, end - portion.first, load_sample, &portion);
        device_send(resident->device,
                    (Shipment){portion.bytes.data, (char *)resident->samples.data + start, bytes});
        shipped = device_wait(resident->device, error);
    }
    pages_release(&portion.bytes);
    return shipped;
}

static size_t list_bytes(const Resident *resident, int rows) {
    return (size_t)rows * (size_t)resident->job.ingredients_per_row * sizeof(Ingredient);
}

static bool reserve_memory(Resident *resident, int batch, Error *error) {
    static const char PURPOSE[] = "the samples";
    Device *device = resident->device;
    size_t bytes = (size_t)resident->shelves[resident->pipeline->split->count].offset;
    size_t list = list_bytes(resident, batch);
    return device_reserve(device, MEMORY_DEVICE, &resident->samples, bytes, PURPOSE, error) &&
           device_reserve(device, MEMORY_DEVICE, &resident->staging, list, PURPOSE, error) &&
           mirror_reserve(device, &resident->ingredients, MEMORY_PINNED, list, PURPOSE, error);
}

Resident *resident_create(const ResidentSetup *setup) {
    const Pipeline *pipeline = setup->pipeline;
    Composition job = describe(pipeline);
    if (pipeline->augmentation.angle > 0 || (job.has_pictures && job.channels > MAX_COMPOSED_COLOURS))
        return nullptr;
    Resident *resident = allocate(1, sizeof *resident);
    *resident = (Resident){pipeline, setup->device,
                           allocate((size_t)pipeline->split->count + 1, sizeof(Shelf)), .job = job};
    Error ignored; /* without the memory the samples stream, and a device tells its failure again */
    if (!lay_out(resident, setup->room) || !reserve_memory(resident, setup->batch, &ignored) ||
        !ship_samples(resident, setup, &ignored)) {
        resident_destroy(resident);
        return nullptr;
    }
    resident->job.samples = resident->samples.data;
    resident->job.ingredients = resident->ingredients.device.data;
    return resident;
}

void resident_destroy(Resident *resident) {
    if (!resident)
        return;
    mirror_release(resident->device, &resident->ingredients);
    device_release(resident->device, MEMORY_DEVICE, &resident->staging);
    device_release(resident->device, MEMORY_DEVICE, &resident->samples);
    free(resident->shelves);
    free(resident);
}

size_t resident_bytes(const Resident *resident) {
    return resident->samples.bytes;
}

Ingredient resident_draw(const Resident *resident, Showing showing, Random *random) {
    const Pipeline *pipeline = resident->pipeline;
    const Shelf *shelf = &resident->shelves[showing.index];
    return (Ingredient){.offset = shelf->offset,
                        .width = shelf->size.width,
                        .height = shelf->size.height,
                        .look = augment_draw_look(&pipeline->augmentation, &pipeline->preprocessing,
                                                  shelf->original, showing.mirrored, random),
                        .patch = {{0, resident->job.width}, {0, resident->job.height}},
                        .share = 1};
}

void resident_start_batch(Resident *resident, int rows) {
    resident->job.rows = rows;
    resident->job.mirrored = false;
    memset(resident->ingredients.host.data, 0, list_bytes(resident, rows));
}

Ingredient *resident_row(const Resident *resident, int row) {
    return (Ingredient *)resident->ingredients.host.data + (ptrdiff_t)row * resident->job.ingredients_per_row;
}

void resident_compose(Resident *resident, float *to) {
    Device *device = resident->device;
    device_send(device, (Shipment){resident->ingredients.host.data, resident->ingredients.device.data,
                                   list_bytes(resident, resident->job.rows), resident->staging.data});
    resident->job.to = to;
    device->accelerator->compose(device, &resident->job);
}

void resident_mirror(Resident *resident) {
    resident->job.mirrored = !resident->job.mirrored;
    resident->device->accelerator->compose(resident->device, &resident->job);
}
