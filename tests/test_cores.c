#include "support/testing.h"

#include "base/cores.h"
#include "base/numbers.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

typedef struct {
    const char *name;
    double cores;
    const char *groups;
    const char *files[4][2];
} Machine;

static const Machine machines[] = {
    {"no cgroups", INFINITY, "", {{}}},
    {"v2 without a quota", INFINITY, "0::/\n", {{"cpu.max", "max 100000\n"}}},
    {"v2 container", 1.5, "0::/\n", {{"cpu.max", "150000 100000\n"}}},
    {"v2 limited by a parent",
     2,
     "0::/a/b:c\n",
     {{"a/cpu.max", "100000 50000\n"}, {"a/b:c/cpu.max", "400000 100000\n"}, {"z/cpu.max", "1000 100000\n"}}},
    {"v2 limited by its own group",
     3,
     "0::/a/b\n",
     {{"a/cpu.max", "max 100000\n"}, {"a/b/cpu.max", "300000 100000\n"}}},
    {"v1 without a quota",
     INFINITY,
     "2:cpu:/\n",
     {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}},
    {"v1 container",
     0.5,
     "5:cpuset:/docker/1\n4:cpu,cpuacct:/docker/1\n0::/\n",
     {{"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"}, {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}},
    {"v1 limited by a parent",
     4,
     "1:cpu:/a/b\n",
     {{"cpu/a/cpu.cfs_quota_us", "400000\n"},
      {"cpu/a/cpu.cfs_period_us", "100000\n"},
      {"cpu/a/b/cpu.cfs_quota_us", "-1\n"},
      {"cpu/a/b/cpu.cfs_period_us", "100000\n"}}},
    {"damaged files", INFINITY, "junk\n1:\n0::/\n", {{"cpu.max", "100 0\n"}}},
};

static void write_file(const Machine *machine, const char *folder, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s/%s", machine->name, folder, name);
    scratch_text(path, text);
}

static void the_tightest_quota_counts(void **) {
    for (int i = 0; i < COUNT_OF(machines); i++) {
        const Machine *machine = &machines[i];
        write_file(machine, "proc/self", "cgroup", machine->groups);
        for (int j = 0; j < COUNT_OF(machine->files) && machine->files[j][0]; j++)
            write_file(machine, "sys/fs/cgroup", machine->files[j][0], machine->files[j][1]);
        double quota = cgroup_cpu_quota(scratch_path("%s", machine->name));
        if (quota != machine->cores)
            FAIL_TEST("%s: %g cores, expected %g", machine->name, quota, machine->cores);
    }
    assert_true(isinf(cgroup_cpu_quota(scratch_path("no proc"))));
}

static void a_jobs_own_memory_limit_counts(void **) {
    scratch_text("v2/proc/self/cgroup", "0::/jobs/7\n");
    scratch_text("v2/sys/fs/cgroup/jobs/memory.max", "2000\n");
    scratch_text("v2/sys/fs/cgroup/jobs/7/memory.max", "max\n");
    assert_true(cgroup_memory_limit(scratch_path("v2")) == 2000);
    scratch_text("v1/proc/self/cgroup", "3:cpu:/other\n2:memory:/jobs/7\n");
    scratch_text("v1/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    scratch_text("v1/sys/fs/cgroup/memory/jobs/7/memory.limit_in_bytes", "3000\n");
    assert_true(cgroup_memory_limit(scratch_path("v1")) == 3000);
}

static void affinity_limits_the_cores(void **) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(usable_cores(), 1);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_counts),
        cmocka_unit_test(a_jobs_own_memory_limit_counts),
        cmocka_unit_test(affinity_limits_the_cores),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
