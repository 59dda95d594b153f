#include "train/whiten.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "train/eigen.h"

#include <stdlib.h>
#include <string.h>

enum { PICTURES = 500, PATCHES_PER_PICTURE = 100, MAX_PATCH_VALUES = 256 };

/* Added to each component's variance, as a share of a pixel's, so that mere noise is not blown up. */
constexpr double NOISE_FLOOR = 5e-4;

/* A patch is side x side x channels values, in the order of a filter's rows. */
typedef struct {
    int side, size;
    int64_t count;
    double mean[MAX_PATCH_VALUES];
    double covariance[MAX_PATCH_VALUES * MAX_PATCH_VALUES]; /* both hold sums until the end */
} Patches;

static void add_patches(Patches *patches, const float *picture, Shape shape, Random *random) {
    int row_values = patches->size / patches->side;
    for (int n = 0; n < PATCHES_PER_PICTURE; n++, patches->count++) {
        int64_t top = random_below(random, shape_height(shape) - patches->side + 1);
        int64_t left = random_below(random, shape_width(shape) - patches->side + 1);
        double patch[MAX_PATCH_VALUES];
        for (int i = 0; i < patches->size; i++)
            patch[i] = picture[((top + i / row_values) * shape_width(shape) + left) * shape_channels(shape) +
                               i % row_values];
        for (int i = 0; i < patches->size; i++) {
            patches->mean[i] += patch[i];
            for (int j = 0; j < patches->size; j++)
                patches->covariance[i * patches->size + j] += patch[i] * patch[j];
        }
    }
}

/* The pictures are spread evenly over the split, which may be sorted by class, and are not augmented. */
static bool measure_patches(Patches *patches, Net *net, LoaderSetup setup, Error *error) {
    setup.settings.cache_mib = 0;
    Loader *loader = loader_for_evaluation(&setup, true, error);
    int64_t samples = setup.dataset->splits[setup.split].count;
    int64_t pictures = MIN(samples, PICTURES);
    Random random = random_stream((uint64_t)setup.settings.seed, RANDOM_WEIGHTS, UINT64_MAX);
    bool loaded = loader != nullptr;
    for (int64_t i = 0; i < pictures && loaded; i++) {
        Batch batch = {.inputs = net_input(net), .size = 1};
        loaded = loader_fill(loader, i * samples / pictures, &batch, error);
        if (loaded && batch.count > 0)
            add_patches(patches, batch.inputs, net_input_shape(net), &random);
    }
    loader_destroy(loader);
    double count = (double)MAX(patches->count, 1);
    for (int i = 0; i < patches->size; i++)
        patches->mean[i] /= count;
    for (int i = 0; i < patches->size * patches->size; i++)
        patches->covariance[i] = patches->covariance[i] / count -
                                 patches->mean[i / patches->size] * patches->mean[i % patches->size];
    return loaded;
}

/* The bias that goes with this weight. With batch norm there is none, and no need of one. */
static float *find_bias(const Parameters *parameters, const Parameter *weight) {
    char *name = format_text("%.*sbias", (int)(strlen(weight->name) - strlen("weight")), weight->name);
    float *bias = nullptr;
    for (int index = 0; index < parameters->count; index++)
        if (strcmp(parameters->list[index].name, name) == 0)
            bias = parameters->values + parameters->list[index].offset;
    free(name);
    return bias;
}

static void write_filters(Patches *patches, const Parameters *parameters, const Parameter *weight) {
    int size = patches->size;
    double variances[MAX_PATCH_VALUES];
    double *components = allocate((size_t)size * (size_t)size, sizeof *components);
    eigen_decompose(size, patches->covariance, variances, components);
    double noise = 1e-12;
    for (int i = 0; i < size; i++)
        noise += NOISE_FLOOR * fabs(variances[i]) / size;
    float *filters = parameters->values + weight->offset;
    float *bias = find_bias(parameters, weight);
    for (int filter = 0; filter < weight->outputs; filter++) {
        int component = filter % size;
        double scale = (filter < size ? 1 : -1) / sqrt(fabs(variances[component]) + noise);
        double mean_output = 0;
        for (int i = 0; i < size; i++) {
            double value = scale * components[component * size + i];
            filters[i * weight->outputs + filter] = (float)value;
            mean_output += value * patches->mean[i];
        }
        if (bias)
            bias[filter] = (float)-mean_output;
    }
    free(components);
}

static bool whiten(Model *model, const Parameter *weight, const LoaderSetup *training, Error *error) {
    Place place = model->config->sections[weight->layer + 1].place;
    Shape input = net_input_shape(model->net);
    int side = weight->shape.sizes[weight->shape.rank - 1];
    int size = weight->taps * weight->inputs;
    if (weight->layer != 0 || weight->inputs != shape_channels(input))
        return FAIL_AT(error, place, "init=whiten is only for the first layer, without groups");
    if (size > MAX_PATCH_VALUES || side > MIN(shape_height(input), shape_width(input)))
        return FAIL_AT(error, place,
                       "init=whiten takes patches of at most %d values that fit in the input; "
                       "use a smaller size",
                       MAX_PATCH_VALUES);
    if (weight->outputs > 2 * size)
        return FAIL_AT(error, place,
                       "init=whiten has at most filters=%d to give: %d components and their negatives",
                       2 * size, size);
    Patches *patches = allocate(1, sizeof *patches);
    patches->side = side;
    patches->size = size;
    bool measured = measure_patches(patches, model->net, *training, error);
    if (measured)
        write_filters(patches, net_parameters(model->net), weight);
    free(patches);
    return measured;
}

bool whiten_first_layer(Model *model, const LoaderSetup *training, Error *error) {
    const Parameters *parameters = net_parameters(model->net);
    for (int index = 0; index < parameters->count; index++)
        if (parameters->list[index].whitens && !whiten(model, &parameters->list[index], training, error))
            return false;
    return true;
}
