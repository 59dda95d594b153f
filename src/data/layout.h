/* The ways in which a data set can lie in a folder. Each has one file, and one line in dataset.c. */
#pragma once

#include "data/source.h"

typedef struct {
    const char *name;
    bool (*recognises)(const Folder *folder); /* by names alone */
    /* Adds the samples. It may leave the classes empty, for a names file or the labels to decide. */
    bool (*read)(Dataset *dataset, const Folder *folder, Error *error);
} Layout;

extern const Layout arrays_layout, idx_layout, cifar_layout, class_folders_layout;

enum { MAX_CLASSES = 1000 * 1000 };

/* The split's source, which is created on first use. */
SampleSource *dataset_source(Dataset *dataset, SplitKind split);
/* Labels the next sample of that source. */
void dataset_add_sample(Dataset *dataset, SplitKind split, int label);

/* Labels the split's whole array from another: class numbers as (N,) or (N, 1), or one-hot rows. */
bool dataset_label_array(Dataset *dataset, SplitKind split, const Npy *labels, Error *error);

/* Reads the classes from the folder's names file, one to a line. Without such a file it does nothing. */
bool dataset_read_names(Dataset *dataset, const Folder *folder, Error *error);
/* Numbers the classes if nothing has named them, and checks that every label has one. */
bool dataset_settle_classes(Dataset *dataset, Error *error);

/* Whether a folder is one class or one split of class folders, and not a whole data set. */
bool is_class_or_split(const Folder *folder, const char *name);

/* `root` is the folder that the layout was found in. */
uint64_t dataset_fingerprint(const Dataset *dataset, const char *root);
