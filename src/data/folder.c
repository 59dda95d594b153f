#include "data/folder.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static bool is_among(const char *name, const char *const *list) {
    while (*list && strcasecmp(name, *list) != 0)
        list++;
    return *list != nullptr;
}

static bool is_litter(const char *name) {
    static const char *const litter[] = {"__MACOSX",    "__pycache__", "@eaDir", "Thumbs.db",
                                         "desktop.ini", "lost+found",  nullptr};
    return name[0] == '.' || is_among(name, litter);
}

bool has_image_extension(const char *name) {
    static const char *const extensions[] = {"jpg",  "jpeg", "jpe",  "jfif", "mpo", "png",  "webp",
                                             "tif",  "tiff", "bmp",  "gif",  "ppm", "pgm",  "pnm",
                                             "heic", "heif", "avif", "jxl",  "jp2", nullptr};
    const char *dot = strrchr(name, '.');
    return dot && is_among(dot + 1, extensions);
}

static bool is_folder(DIR *parent, const struct dirent *entry) {
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    struct stat status;
    return fstatat(dirfd(parent), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

/* Returns an errno value. */
static int read_entries(Folder *folder, const char *path) {
    DIR *stream = opendir(path);
    if (!stream)
        return errno;
    errno = 0;
    for (const struct dirent *entry = nullptr; (entry = readdir(stream)); errno = 0)
        if (!is_litter(entry->d_name))
            names_add(is_folder(stream, entry) ? &folder->folders : &folder->files, entry->d_name);
    int failure = errno;
    closedir(stream);
    return failure;
}

bool folder_list(Folder *folder, const char *path, Error *error) {
    *folder = (Folder){};
    int failure = read_entries(folder, path);
    if (failure) {
        folder_free(folder);
        return FAIL_AT(error, ((Place){path, 0}), "cannot open the folder: %s", strerror(failure));
    }
    folder->path = format_text("%s", path);
    names_sort(&folder->folders);
    names_sort(&folder->files);
    return true;
}

bool folder_list_child(Folder *child, const Folder *parent, const char *name, Error *error) {
    char *path = path_join(parent->path, name);
    bool ok = folder_list(child, path, error);
    free(path);
    return ok;
}

void folder_free(Folder *folder) {
    names_free(&folder->folders);
    names_free(&folder->files);
    free(folder->path);
    folder->path = nullptr;
}

/* The folders above the one being scanned. A link back to one of them would never end. */
typedef struct Ancestor {
    struct stat status;
    const struct Ancestor *parent;
} Ancestor;

static bool is_loop(const Ancestor *folder) {
    for (const Ancestor *above = folder->parent; above; above = above->parent)
        if (above->status.st_dev == folder->status.st_dev && above->status.st_ino == folder->status.st_ino)
            return true;
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the folders go */
static bool scan(const char *path, const Ancestor *parent, Names *paths, int *others, Error *error) {
    Ancestor here = {.parent = parent};
    if (stat(path, &here.status) == 0 && is_loop(&here))
        return true;
    Folder folder;
    bool ok = folder_list(&folder, path, error);
    for (int i = 0; i < folder.files.count; i++)
        if (has_image_extension(folder.files.items[i]))
            APPEND(paths->items, paths->count, path_join(path, folder.files.items[i]));
        else
            ++*others;
    for (int i = 0; ok && i < folder.folders.count; i++) {
        char *child = path_join(path, folder.folders.items[i]);
        ok = scan(child, &here, paths, others, error);
        free(child);
    }
    folder_free(&folder);
    return ok;
}

bool folder_scan(const char *path, Names *paths, int *others, Error *error) {
    return scan(path, nullptr, paths, others, error);
}

bool folder_find_images(const char *path, Names *paths, Error *error) {
    int others = 0;
    return folder_scan(path, paths, &others, error);
}

const char *folder_match(const Folder *folder, const char *pattern) {
    for (int i = 0; i < folder->files.count; i++)
        if (fnmatch(pattern, folder->files.items[i], FNM_CASEFOLD) == 0)
            return folder->files.items[i];
    return nullptr;
}
