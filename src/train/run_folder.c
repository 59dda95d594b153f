#include "train/run_folder.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char RUNS[] = "runs";

static char *numbered_path(const char *cfg, int number) {
    const char *slash = strrchr(cfg, '/');
    const char *name = slash ? slash + 1 : cfg;
    const char *dot = strrchr(name, '.');
    int length = dot && dot > name ? (int)(dot - name) : (int)strlen(name);
    return number == 1 ? format_text("%s/%.*s", RUNS, length, name)
                       : format_text("%s/%.*s-%d", RUNS, length, name, number);
}

/* The number of the last folder in the unbroken series, or 0. */
static int count_numbered(const char *cfg) {
    for (int count = 0;; count++) {
        char *path = numbered_path(cfg, count + 1);
        bool exists = path_exists(path);
        free(path);
        if (!exists)
            return count;
    }
}

/* Takes over `path`. */
static void name_files(RunFolder *folder, char *path) {
    *folder = (RunFolder){.path = path,
                          .best = path_join(path, "best.safetensors"),
                          .last = path_join(path, "last.safetensors"),
                          .config = path_join(path, "net.cfg"),
                          .metrics = path_join(path, "metrics.jsonl")};
}

static int count_missing_folders(const char *path) {
    char *copy = format_text("%s", path);
    int count = 0;
    for (char *folder = copy; !path_exists(folder) && strcmp(folder, ".") != 0; folder = dirname(folder))
        count++;
    free(copy);
    return count;
}

/* Whoever has the lock is the only writer, so any half-written file is from a run that was killed. */
static bool open_log(RunFolder *folder, Error *error) {
    FILE *log = fopen(folder->metrics, "a+e");
    if (!log)
        return FAIL(error, "cannot write %s: %s; choose another --out", folder->metrics, strerror(errno));
    /* Any other failure means a file system without locks, which is no reason not to train. */
    if (flock(fileno(log), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fclose(log);
        return FAIL(error, "another nnc is training in %s; stop it first", folder->path);
    }
    folder->log = log;
    atomic_file_sweep(folder->best);
    atomic_file_sweep(folder->last);
    atomic_file_sweep(folder->config);
    return true;
}

/* A run that was killed before its first checkpoint leaves an empty log, and nothing to keep. */
static bool holds_run(const RunFolder *folder) {
    struct stat log;
    return path_exists(folder->last) || path_exists(folder->best) ||
           (stat(folder->metrics, &log) == 0 && log.st_size > 0);
}

static bool claim_given(RunFolder *folder, const char *path, Error *error) {
    name_files(folder, format_text("%s", path));
    if (holds_run(folder))
        return FAIL(error, "%s holds a run already; continue it with --resume, or choose another --out",
                    path);
    if (path_exists(folder->config))
        return FAIL(error, "the run would overwrite %s; choose another --out", folder->config);
    folder->created = count_missing_folders(path);
    return folder_create(path, error);
}

static bool claim_numbered(RunFolder *folder, const char *cfg, Error *error) {
    int parents = count_missing_folders(RUNS);
    if (!folder_create(RUNS, error))
        return false;
    for (int number = 1;; number++) {
        name_files(folder, numbered_path(cfg, number));
        if (mkdir(folder->path, 0777) == 0)
            break;
        if (errno != EEXIST)
            return FAIL(error, "cannot create %s: %s; choose a folder with --out", folder->path,
                        strerror(errno));
        run_folder_close(folder);
    }
    folder->created = parents + 1;
    return true;
}

bool run_folder_claim(RunFolder *folder, const char *path, const char *cfg, Error *error) {
    *folder = (RunFolder){0};
    return (path ? claim_given(folder, path, error) : claim_numbered(folder, cfg, error)) &&
           open_log(folder, error);
}

void run_folder_abandon(RunFolder *folder) {
    if (folder->log) {
        unlink(folder->last);
        unlink(folder->config);
        unlink(folder->metrics);
    }
    char *path = folder->path;
    for (int level = 0; level < folder->created; level++, path = dirname(path))
        rmdir(path);
    run_folder_close(folder);
}

bool run_folder_reopen(RunFolder *folder, const char *path, const char *cfg, Error *error) {
    int count = path ? 0 : count_numbered(cfg);
    name_files(folder, path ? format_text("%s", path) : numbered_path(cfg, count > 0 ? count : 1));
    if (!path_exists(folder->last))
        return FAIL(error, "there is no run to resume: %s does not exist; check --out, or leave out --resume",
                    folder->last);
    return open_log(folder, error);
}

void run_folder_close(RunFolder *folder) {
    if (folder->log)
        fclose(folder->log);
    free(folder->path);
    free(folder->best);
    free(folder->last);
    free(folder->config);
    free(folder->metrics);
    *folder = (RunFolder){0};
}

bool run_folder_defaults_into(const char *path) {
    char *outer = realpath(path, NULL);
    char *inner = realpath(path_exists(RUNS) ? RUNS : ".", NULL);
    size_t length = outer ? strlen(outer) : 0;
    bool inside = outer && inner && strncmp(inner, outer, length) == 0 &&
                  (inner[length] == '/' || inner[length] == '\0');
    free(inner);
    free(outer);
    return inside;
}

bool run_folder_log(RunFolder *folder, json_t *row, Error *error) {
    bool written = json_dumpf(row, folder->log, JSON_REAL_PRECISION(7)) == 0 &&
                   fputc('\n', folder->log) != EOF && fflush(folder->log) == 0;
    json_decref(row);
    return written || FAIL(error, "cannot write %s: %s", folder->metrics, strerror(errno));
}

static bool row_is_within(const char *line, int64_t step) {
    json_t *row = json_loads(line, 0, NULL);
    bool within = row && json_integer_value(json_object_get(row, "step")) <= step;
    json_decref(row);
    return within;
}

bool run_folder_rewind_log(RunFolder *folder, int64_t step, Error *error) {
    rewind(folder->log);
    char *line = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    ssize_t length = 0;
    while ((length = getline(&line, &capacity, folder->log)) > 0 && line[length - 1] == '\n' &&
           row_is_within(line, step))
        kept += length;
    free(line);
    if (ftruncate(fileno(folder->log), kept) != 0 || fseek(folder->log, 0, SEEK_END) != 0)
        return FAIL(error, "cannot write %s: %s", folder->metrics, strerror(errno));
    return true;
}
