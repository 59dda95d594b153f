/* Whole files and folders. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* A regular file, read-only. An empty one has no data. */
typedef struct {
    const void *data;
    size_t bytes;
} Mapping;

bool file_map(const char *path, Mapping *mapping, Error *error);
void file_unmap(Mapping *mapping);

/* A file that takes the place of `path` only once all of it is on the disk. */
typedef struct {
    FILE *stream; /* writes to it need no checks: committing finds any that failed */
    char *path, *temporary;
} AtomicFile;

bool atomic_file_open(AtomicFile *file, const char *path, Error *error);
/* Closes the file. After a failure, such as a full disk, whatever was at the path is still there. */
bool atomic_file_commit(AtomicFile *file, Error *error);

/* Removes what killed processes left of FOLDER/NAME. Nobody may be writing it now. */
void atomic_file_sweep(const char *path);

/* Opens, writes and commits, for contents that are in memory. */
bool file_write(const char *path, const void *data, size_t bytes, Error *error);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
/* Whether both lead to one existing file. */
bool paths_are_same(const char *a, const char *b);
/* Letter case does not matter. `extension` includes its dot. */
bool path_has_extension(const char *path, const char *extension);
/* The caller frees it. */
char *path_join(const char *folder, const char *name);

/* Creates its parents too. A folder that exists already is fine. */
bool folder_create(const char *path, Error *error);
