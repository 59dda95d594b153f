#include "formats/npy.h"

#include "base/cores.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char MAGIC[] = "\x93NUMPY";

enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, MAX_HEADER = 1 << 16 };

#define REFUSE(array, error, ...) FAIL_AT(error, ((Place){(array)->path, 0}), __VA_ARGS__)

static uint64_t read_unsigned(const uint8_t *bytes, int count, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < count; i++)
        bits = bits << 8 | bytes[big_endian ? i : count - 1 - i];
    return bits;
}

/* The header is a Python dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. */
static const char *find_value(const char *header, const char *key) {
    const char *value = strstr(header, key);
    value = value ? strchr(value, ':') : nullptr;
    return value ? value + 1 + strspn(value + 1, " ") : "";
}

static bool parse_type(Npy *array, const char *text, Error *error) {
    char type[8] = "";
    if (sscanf(text, "%*1['\"]%7[^'\"]", type) != 1)
        return REFUSE(array, error,
                      "it holds records, or its header is damaged; save a plain array of numbers");
    if (strchr(type, 'O'))
        return REFUSE(array, error, "it holds pickled Python objects; save a plain array of numbers");
    static const char *const supported[] = {"b1", "u1", "u2", "u4", "u8", "i1",
                                            "i2", "i4", "i8", "f2", "f4", "f8"};
    for (int i = 0; i < COUNT_OF(supported); i++)
        if (strcmp(type + 1, supported[i]) == 0) {
            array->big_endian = type[0] == '>';
            array->kind = type[1];
            array->item_bytes = type[2] - '0';
            return true;
        }
    return REFUSE(array, error, "its dtype '%s' is not supported; save integers or floats", type);
}

static bool parse_shape(Npy *array, const char *text, Error *error) {
    if (*text++ != '(')
        return REFUSE(array, error, "its header is damaged: there is no shape");
    while (isdigit((unsigned char)*text)) {
        char *end = nullptr;
        long long size = strtoll(text, &end, 10);
        if (array->rank == MAX_RANK || size > INT_MAX)
            return REFUSE(array, error, "the limits are %d axes and %d values along each", MAX_RANK, INT_MAX);
        array->sizes[array->rank++] = (int)size;
        text = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    if (*text != ')')
        return REFUSE(array, error, "its header is damaged: the shape is not a list of sizes");
    return true;
}

static bool parse_header(Npy *array, Error *error) {
    const uint8_t *file = array->mapping.data;
    size_t bytes = array->mapping.bytes;
    if (bytes >= 2 && memcmp(file, "PK", 2) == 0)
        return REFUSE(array, error, "this is an .npz archive; unzip it to get its .npy files");
    if (bytes < LENGTH_OFFSET + 4 || memcmp(file, MAGIC, MAGIC_BYTES) != 0)
        return REFUSE(array, error, "not a NumPy .npy file");
    int version = file[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return REFUSE(array, error, ".npy version %d is not supported", version);
    int length_bytes = version == 1 ? 2 : 4;
    size_t start = LENGTH_OFFSET + length_bytes,
           length = read_unsigned(file + LENGTH_OFFSET, length_bytes, false);
    if (length > MAX_HEADER || length > bytes - start)
        return REFUSE(array, error, "its header is truncated or damaged");
    char *header = allocate(length + 1, 1);
    memcpy(header, file + start, length);
    array->items = file + start + length;
    array->fortran_order = *find_value(header, "fortran_order") == 'T';
    bool ok = parse_type(array, find_value(header, "descr"), error) &&
              parse_shape(array, find_value(header, "shape"), error);
    free(header);
    return ok;
}

/* As a double, which cannot overflow. */
static bool measure(const Npy *array, double *bytes, Error *error) {
    double sample_count = 1;
    for (int axis = 1; axis < array->rank; axis++)
        sample_count *= array->sizes[axis];
    *bytes = sample_count * array->sizes[0] * array->item_bytes;
    if (*bytes == 0)
        return REFUSE(array, error, "an array of shape %s has no samples", npy_shape_text(array).text);
    if (sample_count > INT_MAX)
        return REFUSE(array, error, "one sample of %s has over %d values", npy_shape_text(array).text,
                      INT_MAX);
    return true;
}

static bool check_length(const Npy *array, Error *error) {
    double needed = 0;
    size_t present = array->mapping.bytes - (size_t)(array->items - (const uint8_t *)array->mapping.data);
    if (!measure(array, &needed, error))
        return false;
    if (needed > (double)present)
        return REFUSE(array, error, "the file is truncated: shape %s needs %.0f bytes, and it has %zu",
                      npy_shape_text(array).text, needed, present);
    return true;
}

bool npy_open(Npy *array, const char *path, Error *error) {
    *array = (Npy){.path = format_text("%s", path)};
    if (file_map(path, &array->mapping, error) && parse_header(array, error) && check_length(array, error))
        return true;
    npy_close(array);
    return false;
}

bool npy_allocate(Npy *array, Error *error) {
    double bytes = 0;
    if (!measure(array, &bytes, error))
        return false;
    array->items = array->memory = bytes < usable_memory() ? malloc((size_t)bytes) : nullptr;
    return array->items || REFUSE(array, error, "not enough memory for shape %s", npy_shape_text(array).text);
}

void npy_close(Npy *array) {
    file_unmap(&array->mapping);
    free(array->memory);
    free(array->path);
    *array = (Npy){};
}

int64_t npy_sample_count(const Npy *array) {
    int64_t count = 1;
    for (int axis = 1; axis < array->rank; axis++)
        count *= array->sizes[axis];
    return count;
}

static float half_to_float(unsigned bits) {
    int exponent = (int)(bits >> 10) & 31, fraction = (int)bits & 1023;
    float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                      : exponent == 0 ? (float)fraction * 0x1p-24F
                                      : (float)(1024 + fraction) * (float)(1 << exponent) * 0x1p-25F;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static inline float item_to_float(const Npy *array, const uint8_t *item, int bytes) {
    union {
        uint64_t bits;
        double f8;
        float f4;
    } value = {};
    memcpy(&value, item, (size_t)bytes);
    int unused_bits = 64 - 8 * bytes;
    if (array->big_endian)
        value.bits = __builtin_bswap64(value.bits) >> unused_bits;
    if (array->kind == 'f')
        return bytes == 8 ? (float)value.f8 : bytes == 4 ? value.f4 : half_to_float((unsigned)value.bits);
    return array->kind == 'i' ? (float)((int64_t)(value.bits << unused_bits) >> unused_bits)
                              : (float)value.bits;
}

static const uint8_t *find_item(const Npy *array, int sample, int64_t sample_count, int64_t index) {
    if (!array->fortran_order)
        return array->items + (sample * sample_count + index) * array->item_bytes;
    int64_t position = 0;
    for (int axis = array->rank - 1; axis > 0; axis--) {
        position = position * array->sizes[axis] + index % array->sizes[axis];
        index /= array->sizes[axis];
    }
    return array->items + (position * array->sizes[0] + sample) * array->item_bytes;
}

static inline void convert_sample(Npy array, int sample, int item_bytes, float *values) {
    int64_t count = npy_sample_count(&array);
    for (int64_t i = 0; i < count; i++)
        values[i] = item_to_float(&array, find_item(&array, sample, count, i), item_bytes);
}

void npy_read_floats(const Npy *array, int sample, float *values) {
    int64_t count = npy_sample_count(array);
    if (array->kind == 'f' && array->item_bytes == 4 && !array->big_endian && !array->fortran_order) {
        memcpy(values, find_item(array, sample, count, 0), (size_t)count * sizeof *values);
        return;
    }
    switch (array->item_bytes) { /* a constant size makes each read one instruction */
    case 1: convert_sample(*array, sample, 1, values); break;
    case 2: convert_sample(*array, sample, 2, values); break;
    case 4: convert_sample(*array, sample, 4, values); break;
    default: convert_sample(*array, sample, 8, values);
    }
}

void npy_read_bytes(const Npy *array, int sample, uint8_t *values) {
    int64_t count = npy_sample_count(array);
    if (array->fortran_order)
        for (int64_t i = 0; i < count; i++)
            values[i] = *find_item(array, sample, count, i);
    else
        memcpy(values, find_item(array, sample, count, 0), (size_t)count);
}

void npy_read_ahead(const Npy *array, int sample) {
    if (array->memory || array->fortran_order)
        return;
    int64_t count = npy_sample_count(array);
    const uint8_t *first = find_item(array, sample, count, 0);
    size_t into_page = (uintptr_t)first % (size_t)getpagesize();
    madvise((void *)(first - into_page), into_page + (size_t)(count * array->item_bytes), MADV_WILLNEED);
}

static ShapeText tuple_text(int rank, const int *sizes) {
    ShapeText tuple = {"("};
    size_t used = 1;
    for (int axis = 0; axis < rank && used < sizeof tuple.text; axis++)
        used +=
            (size_t)snprintf(tuple.text + used, sizeof tuple.text - used, axis ? ", %d" : "%d", sizes[axis]);
    if (used < sizeof tuple.text)
        snprintf(tuple.text + used, sizeof tuple.text - used, rank == 1 ? ",)" : ")");
    return tuple;
}

ShapeText npy_shape_text(const Npy *array) {
    return tuple_text(array->rank, array->sizes);
}

bool npy_write(const char *path, Shape shape, const float *values, Error *error) {
    enum { HEADER_BYTES = 192 - LENGTH_OFFSET - 2 }; /* the values start at a multiple of 64 */
    AtomicFile file;
    if (!atomic_file_open(&file, path, error))
        return false;
    char *header = format_text("{'descr': '<f4', 'fortran_order': False, 'shape': %s, }",
                               tuple_text(shape.rank, shape.sizes).text);
    fprintf(file.stream, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, HEADER_BYTES, 0, HEADER_BYTES - 1, header);
    free(header);
    fwrite(values, sizeof *values, (size_t)shape_count(shape), file.stream);
    return atomic_file_commit(&file, error);
}
