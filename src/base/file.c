#include "base/file.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_with_errno(const char *path, const char *action, Error *error) {
    return FAIL_AT(error, ((Place){path, 0}), "cannot %s: %s", action, strerror(errno));
}

static bool map_descriptor(int descriptor, const char *path, Mapping *mapping, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_with_errno(path, "read", error);
    if (!S_ISREG(status.st_mode))
        return FAIL_AT(error, ((Place){path, 0}), "is %s, not a regular file",
                       S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    if (status.st_size == 0)
        return true;
    void *data = mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_with_errno(path, "read", error);
    *mapping = (Mapping){data, (size_t)status.st_size};
    return true;
}

bool file_map(const char *path, Mapping *mapping, Error *error) {
    *mapping = (Mapping){};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for a writer */
    if (descriptor < 0)
        return fail_with_errno(path, "open", error);
    bool mapped = map_descriptor(descriptor, path, mapping, error);
    close(descriptor);
    return mapped;
}

void file_unmap(Mapping *mapping) {
    if (mapping->data)
        munmap((void *)mapping->data, mapping->bytes);
    *mapping = (Mapping){};
}

static void atomic_file_release(AtomicFile *file) {
    free(file->path);
    free(file->temporary);
    *file = (AtomicFile){};
}

bool atomic_file_open(AtomicFile *file, const char *path, Error *error) {
    file->path = format_text("%s", path);
    file->temporary = format_text("%s.%ld.partial", path, (long)getpid());
    file->stream = fopen(file->temporary, "wbe");
    if (file->stream)
        return true;
    fail_with_errno(path, "write", error);
    atomic_file_release(file);
    return false;
}

/* Makes a rename last. Some file systems cannot sync a folder, and the file is in place regardless. */
static void sync_folder_of(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    fsync(folder);
    close(folder);
}

bool atomic_file_commit(AtomicFile *file, Error *error) {
    bool written = fflush(file->stream) == 0 && !ferror(file->stream) && fsync(fileno(file->stream)) == 0;
    if (!written)
        fail_with_errno(file->path, "write", error);
    bool closed = fclose(file->stream) == 0;
    if (written && !(closed && rename(file->temporary, file->path) == 0))
        written = fail_with_errno(file->path, "write", error);
    if (written)
        sync_folder_of(file->temporary);
    else
        unlink(file->temporary);
    atomic_file_release(file);
    return written;
}

void atomic_file_sweep(const char *path) {
    char *copy = format_text("%s", path),
         *pattern = format_text("%s.+([0-9]).partial", strrchr(path, '/') + 1);
    DIR *folder = opendir(dirname(copy));
    for (const struct dirent *entry = nullptr; folder && (entry = readdir(folder));)
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
            unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    free(pattern);
    free(copy);
}

bool file_write(const char *path, const void *data, size_t bytes, Error *error) {
    AtomicFile file;
    if (!atomic_file_open(&file, path, error))
        return false;
    fwrite(data, 1, bytes, file.stream);
    return atomic_file_commit(&file, error);
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool paths_are_same(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool path_has_extension(const char *path, const char *extension) {
    size_t length = strlen(path), tail = strlen(extension);
    return length >= tail && strcasecmp(path + length - tail, extension) == 0;
}

char *path_join(const char *folder, const char *name) {
    return format_text("%s%s%s", folder, path_has_extension(folder, "/") ? "" : "/", name);
}

bool folder_create(const char *path, Error *error) {
    char *partial = format_text("%s/", path);
    bool created = *path || FAIL(error, "a folder's name cannot be empty");
    for (char *slash = strchr(partial + 1, '/'); slash && created; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && !path_is_folder(partial))
            created = fail_with_errno(partial, "create the folder", error);
        *slash = '/';
    }
    free(partial);
    return created;
}
