/* NumPy's .npy files. They are mapped, not loaded, so their size is not limited by memory. */
#pragma once

#include "base/file.h"
#include "compute/tensor.h"

typedef struct {
    char *path;
    int rank;
    int sizes[MAX_RANK]; /* axis 0 counts the samples */
    char kind;           /* NumPy's letter: b (bool), u, i or f */
    int item_bytes;
    bool big_endian, fortran_order;
    const uint8_t *items;
    Mapping mapping; /* holds the items, */
    uint8_t *memory; /* or this does, for an array that was read from some other format */
} Npy;

/* Refuses a file that is cut short, has no axes or no values, or holds anything but real numbers. */
bool npy_open(Npy *array, const char *path, Error *error);
/* Gives memory to an array whose path, sizes and type are filled in, for its reader to fill. */
bool npy_allocate(Npy *array, Error *error);
/* Also safe on a zeroed array, and after a failed open. */
void npy_close(Npy *array);

int64_t npy_sample_count(const Npy *array); /* the number of values in one sample */

/* One sample in C order, whatever the file's order and type. */
void npy_read_floats(const Npy *array, int sample, float *values);
void npy_read_bytes(const Npy *array, int sample, uint8_t *values); /* for arrays of one-byte items */
/* Asks the system to start reading a sample from disk. */
void npy_read_ahead(const Npy *array, int sample);

/* Such as "(60000, 28, 28)". */
ShapeText npy_shape_text(const Npy *array);

/* Writes float32 values that are in PyTorch's element order already. */
bool npy_write(const char *path, Shape shape, const float *values, Error *error);
