// The few instructions that differ between CPUs.
#ifndef HAL_PROCESSOR_H
#define HAL_PROCESSOR_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t hal_float_mode;
// MXCSR: flush to zero, denormals are zero, every exception masked, round to nearest.
#define HAL_KERNEL_FLOAT_MODE 0x9fc0u

static inline hal_float_mode hal_get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void hal_set_float_mode(hal_float_mode mode) { __builtin_ia32_ldmxcsr(mode); }
static inline void hal_pause(void) { __builtin_ia32_pause(); }

#elif defined(__aarch64__)

typedef uint64_t hal_float_mode;
// FPCR: flush to zero, no traps, round to nearest.
#define HAL_KERNEL_FLOAT_MODE (1u << 24)

static inline hal_float_mode hal_get_float_mode(void) {
  hal_float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void hal_set_float_mode(hal_float_mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline void hal_pause(void) { __asm__ volatile("isb"); }

#else
#error "The executor supports x86-64 and AArch64"
#endif

#endif
