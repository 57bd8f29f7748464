// The CPU time that control groups grant this process, as `docker run --cpus` and Kubernetes limits set it.
#ifdef __linux__
#define _GNU_SOURCE 1

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "system.h"

// Reads up to two numbers. One that is missing, or is the word "max", keeps its value.
static void read_numbers(const char* folder, const char* name, long long* first, long long* second) {
  char path[PATH_MAX];
  FILE* file = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
  if (!file) return;
  if (fscanf(file, "%lld %lld", first, second) < 0) *first = 0;
  fclose(file);
}

static int64_t quota_of_group(const char* folder, bool unified) {
  long long quota = 0, period = 0, unused;
  if (unified) {
    read_numbers(folder, "cpu.max", &quota, &period);
  } else {
    read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused);
    read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

static int64_t tighter(int64_t a, int64_t b) { return a && (!b || a < b) ? a : b; }

// Every ancestor limits a group. A container may see only its own group, at the root, whatever `group` says.
static int64_t quota_of_lineage(const char* root, const char* group, bool unified) {
  char folder[PATH_MAX];
  const char* hierarchy = unified ? "" : "/cpu";
  if (snprintf(folder, sizeof folder, "%s%s%s", root, hierarchy, group) >= (int)sizeof folder) return 0;
  char* below_root = folder + strlen(root) + strlen(hierarchy);
  int64_t quota = quota_of_group(folder, unified);
  for (char* slash; (slash = strrchr(below_root, '/'));) {
    *slash = '\0';
    quota = tighter(quota, quota_of_group(folder, unified));
  }
  return quota;
}

static bool lists_cpu(char* controllers) {
  for (char *rest = controllers, *name; (name = strsep(&rest, ","));) {
    if (strcmp(name, "cpu") == 0) return true;
  }
  return false;
}

int64_t hal_cpu_quota(const char* membership, const char* root) {
  FILE* file = fopen(membership, "re");
  if (!file) return 0;
  int64_t quota = 0;
  // Each line is number:controllers:group. That of the unified hierarchy has no controllers.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    char* rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
    if (!group) continue;
    bool unified = !*controllers;
    if (unified || lists_cpu(controllers)) quota = tighter(quota, quota_of_lineage(root, group, unified));
  }
  fclose(file);
  return quota;
}

#endif
