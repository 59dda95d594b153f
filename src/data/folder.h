/* Folder listings, in bytewise order and without the litter that file managers and archivers leave. */
#pragma once

#include "base/error.h"
#include "base/names.h"

/* The names directly inside one folder. Symbolic links count as what they point to. */
typedef struct {
    char *path;
    Names folders, files;
} Folder;

bool folder_list(Folder *folder, const char *path, Error *error);
bool folder_list_child(Folder *child, const Folder *parent, const char *name, Error *error);
void folder_free(Folder *folder);

/* The name of the first file that matches a shell pattern in any letter case, or null. */
const char *folder_match(const Folder *folder, const char *pattern);

/* Whether the extension is that of an image format, supported or not, in any letter case. */
bool has_image_extension(const char *name);

/* Appends the path of every image in the folder and below it, a folder's own files first. */
bool folder_find_images(const char *path, Names *paths, Error *error);
/* The same, but it also adds the number of other files to `others`. */
bool folder_scan(const char *path, Names *paths, int *others, Error *error);
