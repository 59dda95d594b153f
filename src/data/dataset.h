/*
 * A data set on disk, in whichever layout it came:
 *
 *     dataset_open -> [dataset_adopt_classes] -> dataset_hold_out -> loaders
 */
#pragma once

#include "compute/tensor.h"
#include "config/options.h"
#include "data/folder.h"
#include "data/preprocess.h"

typedef struct {
    int seed;         /* of the whole run: the held-out split, the order, augmentation and the weights */
    float validation; /* the share of the training split to hold out, if the data has no such split */
    bool shuffle;
    int cache_mib;
} DataSettings;

/* The [net] keys seed, validation, shuffle and cache_mib. */
extern const Option data_options[];

typedef enum { SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST, SPLIT_COUNT } SplitKind;

extern const char *const split_names[SPLIT_COUNT + 1]; /* "train", "val", "test", null */

/* Where samples are kept: image files, an array, or pictures in memory. See source.h. */
typedef struct SampleSource SampleSource;

typedef struct {
    const SampleSource *source;
    int index; /* in the source */
    int label;
} Sample;

typedef struct {
    Sample *samples;
    int count; /* 0 if there is no such split */
} Split;

/* Values that go with each sample of array data, from NAME_train.npy and so on. */
typedef struct {
    char *name;
    Npy of_source[SPLIT_COUNT]; /* without items where there is no such file */
} NamedArray;

typedef struct {
    char *path;
    const char *layout; /* such as "class folders" */
    Names classes;
    int least_classes; /* as one-hot rows show, whichever labels occur */
    bool numbered;     /* the data does not name its classes, so they are called "0", "1", ... */
    bool unlabelled;   /* it has no classes, and every label is 0; its y, if any, is a named array */
    bool unsplit;      /* it came in one piece, which is the training split */
    bool held_out;     /* dataset_hold_out made the validation split */
    Split splits[SPLIT_COUNT];
    SampleSource *sources[SPLIT_COUNT];
    NamedArray *arrays;
    int array_count;
    uint64_t fingerprint; /* of names, labels and some of the content; the same wherever the data is moved */
} Dataset;

/* At least one split has samples, but not always the training split. */
Dataset *dataset_open(const char *path, Error *error);
void dataset_close(Dataset *dataset);

/* What a net asks of array data. Other layouts ignore it. */
typedef struct {
    Names names; /* of the further arrays to open, if they are there */
    bool unlabelled;
} ArrayRequest;

Dataset *dataset_open_for(const char *path, const ArrayRequest *request, Error *error);

/* Null if no split has an array of that name. */
const NamedArray *dataset_find_array(const Dataset *dataset, const char *name);
/* The file in which the sample's index gives its values, or null. */
const Npy *dataset_array_of(const Dataset *dataset, const NamedArray *array, const Sample *sample);

/*
 * The input that suits the data, for a batch of one: an image shape (the median size of some of the
 * pictures; one channel if all those are grey), or an array's own shape.
 */
bool dataset_natural_shape(const Dataset *dataset, Shape *shape, Error *error);

/* Whether the samples are pictures, which are scaled to fit any net. Other arrays go in as they are. */
bool dataset_resizable(const Dataset *dataset);

/* Whether the samples are pictures, or arrays whose values are just what that preprocessing makes of some. */
bool dataset_matches_pictures(const Dataset *dataset, const Preprocessing *preprocessing);

/* Renumbers the labels to match a model's classes: by name, or by number if either side has no names. */
bool dataset_adopt_classes(Dataset *dataset, char *const *names, int count, Error *error);

/* How many training samples each class has. The caller frees it. */
int *dataset_class_sizes(const Dataset *dataset);

/* Moves a share of each class from training to validation, unless there is a validation split already. */
void dataset_hold_out(Dataset *dataset, const DataSettings *settings);

/* Such as "class folders, 10 classes: 630 train, 70 val (held out), 372 test". The caller frees it. */
char *dataset_text(const Dataset *dataset);
