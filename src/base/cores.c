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
    char *rest = NULL;
    *first = strtod(text.bytes, &rest);
    *second = strtod(rest, NULL);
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

/* Walking up also finds a container's group, which is mounted at the top while its path is the host's. */
static double tightest_quota(const char *root, const char *controllers, const char *group) {
    char *folder = format_text("%s/sys/fs/cgroup/%s%s", root, controllers, group);
    char *below_mount = folder + strlen(folder) - strlen(group);
    bool version2 = !*controllers;
    double tightest = group_quota(folder, version2);
    for (char *slash = strrchr(below_mount, '/'); slash; slash = strrchr(below_mount, '/')) {
        *slash = 0;
        tightest = fmin(tightest, group_quota(folder, version2));
    }
    free(folder);
    return tightest;
}

static bool includes_cpu(const char *controllers) {
    char *list = format_text(",%s,", controllers);
    bool found = strstr(list, ",cpu,") != NULL;
    free(list);
    return found;
}

double cgroup_cpu_quota(const char *root) {
    Text text;
    double tightest = INFINITY;
    if (!load_from(&text, root, "proc/self/cgroup"))
        return tightest;
    /* Lines are ID:CONTROLLERS:GROUP. Version 2 lists no controllers. */
    for (char *line = text_next_line(&text); line; line = text_next_line(&text)) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || includes_cpu(controllers)))
            tightest = fmin(tightest, tightest_quota(root, controllers, line));
    }
    text_close(&text);
    return tightest;
}

int usable_cores(void) {
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    long cores = known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmin((double)CLAMP(cores, 1, MAX_THREADS), ceil(cgroup_cpu_quota("")));
}

double usable_memory(void) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)getpagesize();
    static const char *const limit_files[] = {"memory.max", "memory/memory.limit_in_bytes"};
    for (int i = 0; i < COUNT_OF(limit_files); i++) {
        double limit = 0;
        double unused = 0;
        read_numbers("/sys/fs/cgroup", limit_files[i], &limit, &unused);
        bytes = limit > 0 ? fmin(bytes, limit) : bytes;
    }
    return bytes;
}
