#include "train/run_folder.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "tasks/model_store.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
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

/* When that run last saved, or 0 if there is none. */
static double saved_at(const char *cfg, int number) {
    char *folder = numbered_path(cfg, number), *last = path_join(folder, LAST_MODEL);
    struct stat status;
    double time =
        stat(last, &status) == 0 ? (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec : 0;
    free(last);
    free(folder);
    return time;
}

/* The highest number need not be the latest run: a new one fills the gap that a deleted one leaves. */
static int latest_number(const char *cfg) {
    int latest = 1;
    DIR *runs = opendir(RUNS);
    for (const struct dirent *entry = nullptr; runs && (entry = readdir(runs));) {
        const char *dash = strrchr(entry->d_name, '-');
        int number = dash ? (int)MIN(strtol(dash + 1, nullptr, 10), INT_MAX) : 1;
        double time = saved_at(cfg, number), latest_time = saved_at(cfg, latest);
        if (time > latest_time || (time > 0 && time == latest_time && number > latest))
            latest = number;
    }
    if (runs)
        closedir(runs);
    return latest;
}

/* Takes over `path`. */
static void name_files(RunFolder *folder, char *path) {
    *folder = (RunFolder){.path = path,
                          .best = path_join(path, BEST_MODEL),
                          .last = path_join(path, LAST_MODEL),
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
    char *path = nullptr;
    int number = 0, failure = EEXIST;
    while (failure == EEXIST) {
        free(path);
        path = numbered_path(cfg, ++number);
        failure = mkdir(path, 0777) == 0 ? 0 : errno;
    }
    name_files(folder, path);
    if (failure)
        return FAIL(error, "cannot create %s: %s; choose a folder with --out", path, strerror(failure));
    folder->created = parents + 1;
    return true;
}

bool run_folder_claim(RunFolder *folder, const char *path, const char *cfg, Error *error) {
    *folder = (RunFolder){};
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
    name_files(folder, path ? format_text("%s", path) : numbered_path(cfg, latest_number(cfg)));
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
    *folder = (RunFolder){};
}

bool run_folder_defaults_into(const char *path) {
    char *outer = realpath(path, nullptr);
    char *inner = realpath(path_exists(RUNS) ? RUNS : ".", nullptr);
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
    json_t *row = json_loads(line, 0, nullptr);
    bool within = row && json_integer_value(json_object_get(row, "step")) <= step;
    json_decref(row);
    return within;
}

bool run_folder_rewind_log(RunFolder *folder, int64_t step, Error *error) {
    if (fseek(folder->log, 0, SEEK_SET) != 0)
        return FAIL(error, "cannot read %s: %s", folder->metrics, strerror(errno));
    char *line = nullptr;
    size_t capacity = 0;
    off_t kept = 0;
    ssize_t length = 0;
    while ((length = getline(&line, &capacity, folder->log)) > 0 && line[length - 1] == '\n' &&
           row_is_within(line, step))
        kept += length;
    free(line);
    if (ferror(folder->log) || ftruncate(fileno(folder->log), kept) != 0 ||
        fseek(folder->log, 0, SEEK_END) != 0)
        return FAIL(error, "cannot write %s: %s", folder->metrics, strerror(errno));
    return true;
}
