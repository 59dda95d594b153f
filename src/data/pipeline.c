#include "data/pipeline.h"

#include "base/numbers.h"
#include "data/source.h"

#include <string.h>

bool pipeline_reads_pictures(const Pipeline *pipeline) {
    const Npy *array = &pipeline->split->samples->source->array;
    return !array->items || preprocess_sees_pictures(&pipeline->preprocessing, array);
}

Size pipeline_reduced_size(const Pipeline *pipeline, Size original) {
    if (!augmentation_reframes(&pipeline->augmentation))
        return preprocessing_size(&pipeline->preprocessing);
    double wanted = augmentation_short_side(&pipeline->augmentation, &pipeline->preprocessing);
    double scale = MIN(wanted / MIN(original.width, original.height), 1);
    return (Size){(int)lround(original.width * scale), (int)lround(original.height * scale)};
}

bool pipeline_read_reduced(const Pipeline *pipeline, const Sample *sample, Image *picture, Error *error) {
    const Preprocessing *preprocessing = &pipeline->preprocessing;
    if (!augmentation_reframes(&pipeline->augmentation))
        return sample_read_picture(sample, preprocessing_size(preprocessing), picture, error) &&
               preprocess_fit(preprocessing, picture, error);
    int side = augmentation_short_side(&pipeline->augmentation, preprocessing);
    if (!sample_read_picture(sample, (Size){side, side}, picture, error))
        return false;
    Size size = pipeline_reduced_size(pipeline, picture->original);
    return preprocess_place(preprocessing, picture, (Placement){0, 0, size.width, size.height}, size, error);
}

static bool augment_picture(const Pipeline *pipeline, const Image *reduced, const Look *look, float *values,
                            Error *error) {
    const Augmentation *augmentation = &pipeline->augmentation;
    bool reframes = augmentation_reframes(augmentation), recolours = augmentation_recolours(augmentation);
    if (!reframes && !recolours) {
        preprocess_normalize(&pipeline->preprocessing, reduced, values);
        return true;
    }
    Size size = preprocessing_size(&pipeline->preprocessing);
    Image canvas;
    bool ok =
        image_create(&canvas, size.width, size.height, reduced->channels, error) &&
        (!reframes || augment_frame(augmentation, &pipeline->preprocessing, reduced, look, &canvas, error));
    if (ok) {
        if (!reframes)
            memcpy(canvas.pixels, reduced->pixels, image_bytes(&canvas));
        if (recolours)
            image_change_colour(&canvas, look->colour);
        preprocess_normalize(&pipeline->preprocessing, &canvas, values);
    }
    image_free(&canvas);
    return ok;
}

static Look draw_look(const Pipeline *pipeline, Size original, Showing showing, Random *random) {
    return augment_draw_look(&pipeline->augmentation, &pipeline->preprocessing, original, showing.mirrored,
                             random);
}

/* The look is drawn on the way, since it may depend on the picture's size. */
static bool read_values(const Pipeline *pipeline, Showing showing, Random *random, Look *look, float *values,
                        Error *error) {
    const Sample *sample = &pipeline->split->samples[showing.index];
    if (!pipeline_reads_pictures(pipeline)) {
        *look = draw_look(pipeline, (Size){}, showing, random);
        return preprocess_array(&pipeline->preprocessing, &sample->source->array, sample->index, values,
                                error);
    }
    Image fresh;
    const Image *picture = cache_find(pipeline->cache, showing.index);
    if (!picture) {
        if (!pipeline_read_reduced(pipeline, sample, &fresh, error))
            return false;
        picture = &fresh;
        cache_offer(pipeline->cache, showing.index, picture);
    }
    *look = draw_look(pipeline, picture->original, showing, random);
    bool ok = augment_picture(pipeline, picture, look, values, error);
    if (picture == &fresh)
        image_free(&fresh);
    return ok;
}

bool pipeline_run(const Pipeline *pipeline, Showing showing, Random *random, float *scratch, float *input,
                  Error *error) {
    bool moves = augmentation_moves(&pipeline->augmentation);
    Look look;
    if (!read_values(pipeline, showing, random, &look, moves ? scratch : input, error))
        return false;
    if (moves)
        augment_move(look.move, pipeline->preprocessing.input, scratch, input);
    if (pipeline->augmentation.cutout > 0)
        augment_cutout(look.cutout, pipeline->preprocessing.input, input);
    return true;
}

void pipeline_read_ahead(const Pipeline *pipeline, int index) {
    if (!cache_find(pipeline->cache, index))
        sample_read_ahead(&pipeline->split->samples[index]);
}

static bool check_source(const Pipeline *pipeline, const SampleSource *source, const char *path,
                         Error *error) {
    const Preprocessing *preprocessing = &pipeline->preprocessing;
    if (!source->array.items)
        return preprocess_check_pictures(preprocessing, 3, path, error);
    if (!pipeline_reads_pictures(pipeline) && augmentation_reframes(&pipeline->augmentation))
        return FAIL_AT(error, ((Place){source->array.path, 0}),
                       "only uint8 pictures can be cropped or turned; save the array as uint8, or do without "
                       "min_crop, max_crop, aspect and angle");
    return preprocess_check_array(preprocessing, &source->array, error);
}

/* Keeping a small part of a large set would cost the whole budget and save next to nothing. */
static bool worth_caching(const Pipeline *pipeline, const Dataset *dataset, size_t budget) {
    const SampleSource *source = pipeline->split->samples->source;
    Shape natural;
    Error ignored;
    if (budget == 0 || !pipeline_reads_pictures(pipeline) ||
        !dataset_natural_shape(dataset, &natural, &ignored))
        return false;
    Size original = {shape_width(natural), shape_height(natural)},
         size = pipeline_reduced_size(pipeline, original);
    bool ready_as_it_is =
        source->array.items && size.width == original.width && size.height == original.height;
    double bytes = (double)size.width * size.height * shape_channels(pipeline->preprocessing.input);
    return !ready_as_it_is && bytes * pipeline->split->count <= 2.0 * (double)budget;
}

bool pipeline_open(Pipeline *pipeline, const LoaderSetup *setup, const Augmentation *augmentation,
                   Error *error) {
    const Dataset *dataset = setup->dataset;
    *pipeline = (Pipeline){&dataset->splits[setup->split], setup->preprocessing, *augmentation, nullptr};
    if (pipeline->split->count == 0)
        return FAIL_AT(error, ((Place){dataset->path, 0}), "there is no %s split", split_names[setup->split]);
    if (!check_source(pipeline, pipeline->split->samples->source, dataset->path, error))
        return false;
    size_t budget = cache_budget(setup->settings.cache_mib);
    pipeline->cache =
        cache_create(pipeline->split->count, worth_caching(pipeline, dataset, budget) ? budget : 0);
    return true;
}

void pipeline_close(Pipeline *pipeline) {
    cache_destroy(pipeline->cache);
}
