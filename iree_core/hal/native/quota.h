// The CPU time that control groups grant this process, as `docker run --cpus` and Kubernetes limits set it.
#ifndef HAL_QUOTA_H
#define HAL_QUOTA_H

#include <stdint.h>

// The tightest quota in CPUs, rounded up, or 0 if there is none. `membership` is a file like /proc/self/cgroup, and
// `root` the folder where the groups are mounted.
int64_t hal_cpu_quota(const char* membership, const char* root);

#endif
