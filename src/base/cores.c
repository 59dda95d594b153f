#include "base/cores.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "base/text.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool load_from(Text *text, const char *folder, const char *name) {
    char *path = format_text("%s/%s", folder, name);
    Error ignored;
    bool loaded = text_load(text, path, 1 << 20, &ignored);
    free(path);
    return loaded;
}

/* The file's first two numbers. They are 0 for a missing file, and after a word such as "max". */
static void read_numbers(const char *folder, const char *name, double *first, double *second) {
    Text text;
    *first = *second = 0;
    if (!load_from(&text, folder, name))
        return;
    char *rest = nullptr;
    *first = strtod(text.bytes, &rest);
    *second = strtod(rest, nullptr);
    text_close(&text);
}

static double group_quota(const char *folder, bool version2) {
    double quota = 0;
    double period = 0;
    double unused = 0;
    read_numbers(folder, version2 ? "cpu.max" : "cpu.cfs_quota_us", &quota, &period);
    if (!version2)
        read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
    return quota > 0 && period > 0 ? quota / period : INFINITY;
}

static double group_memory(const char *folder, bool version2) {
    double bytes = 0;
    double unused = 0;
    read_numbers(folder, version2 ? "memory.max" : "memory.limit_in_bytes", &bytes, &unused);
    return bytes > 0 ? bytes : INFINITY;
}

typedef double GroupLimit(const char *folder, bool version2);

/* Walking up also finds a container's group, which is mounted at the top while its path is the host's. */
static double tightest_above(const char *root, const char *controllers, const char *group,
                             GroupLimit *limit) {
    char *folder = format_text("%s/sys/fs/cgroup/%s%s", root, controllers, group);
    char *below_mount = folder + strlen(folder) - strlen(group);
    bool version2 = !*controllers;
    double tightest = limit(folder, version2);
    for (char *slash = strrchr(below_mount, '/'); slash; slash = strrchr(below_mount, '/')) {
        *slash = 0;
        tightest = fmin(tightest, limit(folder, version2));
    }
    free(folder);
    return tightest;
}

static bool includes(const char *controllers, const char *controller) {
    char *list = format_text(",%s,", controllers), *item = format_text(",%s,", controller);
    bool found = strstr(list, item) != nullptr;
    free(item);
    free(list);
    return found;
}

static double tightest_limit(const char *root, const char *controller, GroupLimit *limit) {
    Text text;
    double tightest = INFINITY;
    if (!load_from(&text, root, "proc/self/cgroup"))
        return tightest;
    /* Lines are ID:CONTROLLERS:GROUP. Version 2 lists no controllers. */
    for (char *line = text_next_line(&text); line; line = text_next_line(&text)) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || includes(controllers, controller)))
            tightest = fmin(tightest, tightest_above(root, controllers, line, limit));
    }
    text_close(&text);
    return tightest;
}

double cgroup_cpu_quota(const char *root) {
    return tightest_limit(root, "cpu", group_quota);
}

double cgroup_memory_limit(const char *root) {
    return tightest_limit(root, "memory", group_memory);
}

int usable_cores() {
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    long cores = known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmin((double)CLAMP(cores, 1, MAX_THREADS), ceil(cgroup_cpu_quota("")));
}

double usable_memory() {
    return fmin((double)sysconf(_SC_PHYS_PAGES) * (double)getpagesize(), cgroup_memory_limit(""));
}
