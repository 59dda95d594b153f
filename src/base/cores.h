/* How much of the machine this process may use. */
#pragma once

/* The cores in its affinity mask, or its cgroup's CPU quota rounded up, if that is less. */
int usable_cores();

/* The tightest quota of its cgroup and those above, in cores, or infinity. `root` stands for "/". */
double cgroup_cpu_quota(const char *root);
/* The same for memory, in bytes. */
double cgroup_memory_limit(const char *root);

/* The machine's memory in bytes, or that limit if that is less. */
double usable_memory();
