// What Linux says of the CPU.
#ifdef __linux__
#define _GNU_SOURCE 1

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

int64_t hal_usable_cpu_count(void) {
  cpu_set_t allowed;
  bool has_affinity = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  int64_t cpus = has_affinity ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  int64_t quota = hal_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return quota && quota < cpus ? quota : cpus;
}

enum { FACT_BYTES = 32 };

static bool read_cache_fact(int index, const char* name, char fact[FACT_BYTES]) {
  char path[128];
  snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
  FILE* file = fopen(path, "re");
  if (!file) return false;
  bool found = fgets(fact, FACT_BYTES, file) != NULL;
  fclose(file);
  return found;
}

int64_t hal_data_cache_bytes(int level) {
  char fact[FACT_BYTES];
  for (int index = 0; read_cache_fact(index, "level", fact); ++index) {
    if (atoi(fact) != level || !read_cache_fact(index, "type", fact) || strcmp(fact, "Instruction\n") == 0) continue;
    if (read_cache_fact(index, "size", fact)) return (int64_t)atoi(fact) * 1024;  // As in "48K".
  }
  return 0;
}

#ifdef __x86_64__

// This fails if a signal stack is too small for the tiles.
bool hal_request_matrix_unit(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

#else

bool hal_has_arm_feature(hal_arm_feature feature) {
  // The bit numbers are the kernel's; old C libraries lack names for the newer ones.
  static const struct {
    uint8_t word, bit;
  } places[HAL_ARM_FEATURE_COUNT] = {
      [HAL_ARM_FP16] = {AT_HWCAP, 10},
      [HAL_ARM_DOTPROD] = {AT_HWCAP, 20},
      [HAL_ARM_I8MM] = {AT_HWCAP2, 13},
      [HAL_ARM_BF16] = {AT_HWCAP2, 14},
  };
  return getauxval(places[feature].word) >> places[feature].bit & 1;
}

#endif
#endif
