#include "testing.h"

#include "base/memory.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static char *scratch_folder;
static char **kept_paths;
static int kept_count;
static char notices[1 << 16];

/* cmocka reads this variable itself only from version 1.1.6 on. */
[[gnu::constructor]] static void select_tests() {
    cmocka_set_test_filter(getenv("CMOCKA_TEST_FILTER"));
}

void fail_test_at(const char *file, int line, const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    _assert_true(0, message, file, line);
    abort();
}

void assert_contains_at(const char *text, const char *part, const char *file, int line) {
    if (!text || !strstr(text, part))
        fail_test_at(file, line, "expected \"%s\" in \"%s\"", part, text ? text : "(null)");
}

static char *keep(char *path) {
    APPEND(kept_paths, kept_count, path);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    return remove(path);
}

static void remove_scratch_folder() {
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void make_scratch_folder() {
    const char *parent = getenv("TMPDIR");
    scratch_folder = format_text("%s/nnc-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(scratch_folder));
    atexit(remove_scratch_folder);
}

const char *scratch_path(const char *format, ...) {
    if (!scratch_folder)
        make_scratch_folder();
    char name[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    char *path = keep(format_text("%s/%s", scratch_folder, name));
    for (char *slash = strchr(path + strlen(scratch_folder), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
    return path;
}

const char *scratch_bytes(const char *name, const void *bytes, size_t count) {
    const char *path = scratch_path("%s", name);
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(bytes, 1, count, file) != count || fclose(file) != 0)
        FAIL_TEST("cannot write %s", path);
    return path;
}

const char *scratch_text(const char *name, const char *text) {
    return scratch_bytes(name, text, strlen(text));
}

const char *shared_path(const char *name) {
    const char *shared = getenv("NNC_SHARED");
    if (shared && *shared)
        return keep(format_text("%s/%s", shared, name));
    skip();
    abort();
}

static void record_notice(const char *message) {
    size_t used = strlen(notices);
    snprintf(notices + used, sizeof notices - used, "%s\n", message);
}

void record_notices() {
    notices[0] = 0;
    notice_set_handler(record_notice);
}

const char *recorded_notices() {
    return notices;
}
