// What the host CPU can run.
#ifndef HAL_CPU_H
#define HAL_CPU_H

#include <stddef.h>

// "x86_64" or "aarch64".
const char* hal_cpu_architecture(void);

// The features that both the CPU and the system support: LLVM's names, separated by commas.
const char* hal_cpu_features(void);

#endif
