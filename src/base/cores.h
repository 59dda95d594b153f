/* How much of the machine this process may use. */
#pragma once

/* The cores in its affinity mask, or its cgroup's CPU quota rounded up, if that is less. */
int usable_cores(void);

/* The tightest quota of its cgroup and those above, in cores, or infinity. `root` stands for "/". */
double cgroup_cpu_quota(const char *root);

/* The machine's memory in bytes, or the container's limit if that is less. */
double usable_memory(void);
