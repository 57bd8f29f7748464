// What macOS 12 and later say of an Arm CPU. Performance level 0 is the fastest kind of core.
#ifdef __APPLE__

#include <sys/sysctl.h>

#include "system.h"

// 0 for an unknown name. A value has 4 or 8 bytes, the lowest first.
static int64_t read_number(const char* name) {
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

// A dispatch would wait for whatever an efficiency core has claimed.
int64_t hal_usable_cpu_count(void) {
  int64_t fast = read_number("hw.perflevel0.logicalcpu");
  return fast ? fast : read_number("hw.logicalcpu");
}

int64_t hal_data_cache_bytes(int level) {
  if (level == 1) return read_number("hw.perflevel0.l1dcachesize");
  int64_t sharers = read_number("hw.perflevel0.cpusperl2");
  return level == 2 && sharers ? read_number("hw.perflevel0.l2cachesize") / sharers : 0;
}

bool hal_has_arm_feature(hal_arm_feature feature) {
  static const char* const names[HAL_ARM_FEATURE_COUNT] = {
      [HAL_ARM_FP16] = "hw.optional.arm.FEAT_FP16",
      [HAL_ARM_DOTPROD] = "hw.optional.arm.FEAT_DotProd",
      [HAL_ARM_I8MM] = "hw.optional.arm.FEAT_I8MM",
      [HAL_ARM_BF16] = "hw.optional.arm.FEAT_BF16",
  };
  return read_number(names[feature]) != 0;
}

#endif
