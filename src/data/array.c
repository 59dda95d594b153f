#include "data/array.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/transform.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_COLOURS = 4 };

bool array_holds_pictures(const Npy *array) {
    return array->kind == 'u' && array->item_bytes == 1 && (array->rank == 3 || array->rank == 4);
}

/* Where four axes could be read either way, bytes are taken as image libraries keep them, and floats as
 * PyTorch. */
static bool looks_channels_last(const Npy *array) {
    int second = array->sizes[1], last = array->sizes[3];
    return (last <= MAX_COLOURS && second > MAX_COLOURS) ||
           (array_holds_pictures(array) && (last == 1 || last == 3));
}

Shape array_natural_shape(const Npy *array) {
    const int *sizes = array->sizes;
    if (array->rank == 1)
        return (Shape){2, {1, 1}, false};
    if (array->rank == 3)
        return image_shape(1, 1, sizes[1], sizes[2]);
    if (array->rank == 4)
        return looks_channels_last(array) ? image_shape(1, sizes[3], sizes[1], sizes[2])
                                          : image_shape(1, sizes[1], sizes[2], sizes[3]);
    Shape shape = {array->rank, {1}, false};
    memcpy(shape.sizes + 1, sizes + 1, (MAX_RANK - 1) * sizeof *sizes);
    return shape;
}

bool array_read_picture(const Npy *array, int sample, Image *picture, Error *error) {
    Shape shape = array_natural_shape(array);
    int channels = shape_channels(shape);
    if (!image_create(picture, shape_width(shape), shape_height(shape), channels, error))
        return false;
    if (channels == 1 || looks_channels_last(array)) {
        npy_read_bytes(array, sample, picture->pixels);
        return true;
    }
    uint8_t *planes = allocate(image_bytes(picture), 1);
    npy_read_bytes(array, sample, planes);
    image_interleave(planes, picture);
    free(planes);
    return true;
}

typedef enum { ORDER_NONE, ORDER_PYTORCH, ORDER_STORED } Order;

static Order find_order(const Npy *array, Shape input) {
    int64_t count = shape_sample_count(input);
    if (npy_sample_count(array) != count)
        return ORDER_NONE;
    bool same = array->rank == input.rank &&
                memcmp(array->sizes + 1, input.sizes + 1, (size_t)(input.rank - 1) * sizeof(int)) == 0;
    bool either_flat = array->rank <= 2 || count == shape_channels(input);
    if (same || either_flat)
        return input.channels_last && shape_channels(input) > 1 ? ORDER_PYTORCH : ORDER_STORED;
    bool channels_last = input.channels_last && array->rank <= 4 && array->sizes[1] == shape_height(input) &&
                         array->sizes[2] == shape_width(input);
    return channels_last ? ORDER_STORED : ORDER_NONE;
}

bool array_fits(const Npy *array, Shape input) {
    return find_order(array, input) != ORDER_NONE;
}

bool array_read_values(const Npy *array, int sample, Shape input, float *values, Error *error) {
    int64_t count = npy_sample_count(array);
    if (find_order(array, input) == ORDER_STORED) {
        npy_read_floats(array, sample, values);
    } else {
        float *planes = allocate((size_t)count, sizeof *planes);
        npy_read_floats(array, sample, planes);
        tensor_from_pytorch(input, planes, values);
        free(planes);
    }
    return all_finite(values, count) ||
           FAIL(error, "%s[%d]: the sample holds NaN or infinity", array->path, sample);
}

static bool holds_class_numbers(const Npy *array, Shape targets) {
    int64_t count = shape_sample_count(targets);
    return npy_sample_count(array) == 1 && count > 1 && count == shape_channels(targets);
}

bool array_fits_targets(const Npy *array, Shape targets) {
    return array_fits(array, targets) || holds_class_numbers(array, targets);
}

bool array_read_targets(const Npy *array, int sample, Shape targets, float *values, Error *error) {
    if (!holds_class_numbers(array, targets))
        return array_read_values(array, sample, targets, values, error);
    int classes = shape_channels(targets);
    float number = 0;
    npy_read_floats(array, sample, &number);
    if (!(number >= 0 && number < (float)classes && number == floorf(number)))
        return FAIL(
            error,
            "%s[%d]: the loss takes %d values for each sample, or a class number below that, and this is %g",
            array->path, sample, classes, number);
    memset(values, 0, (size_t)classes * sizeof *values);
    values[(int)number] = 1;
    return true;
}

char *array_sibling_path(const char *path, const char *name) {
    const char *file = basename(path);
    return *file == 'x' || *file == 'X' ? format_text("%.*s%s%s", (int)(file - path), path, name, file + 1)
                                        : nullptr;
}
