/* The opcodes that take more than a C operator. Only emitted modules include this. */
#ifndef VM_OPS_H_
#define VM_OPS_H_

#include <math.h>

#include "vm.h"

/* Dividing the most negative number by -1 wraps around, where C's operators would trap. */
#define VM_DEFINE_DIVISIONS(suffix, type, unsigned_type)                                  \
  static inline vm_status_t vm_div_##suffix(type a, type b, type* out) {                  \
    if (b == 0) return vm_status_make(VM_INVALID_ARGUMENT, "integer division by zero");   \
    *out = b == -1 ? (type)(0 - (unsigned_type)a) : a / b;                                \
    return NULL;                                                                          \
  }                                                                                       \
  static inline vm_status_t vm_rem_##suffix(type a, type b, type* out) {                  \
    if (b == 0) return vm_status_make(VM_INVALID_ARGUMENT, "integer division by zero");   \
    *out = b == -1 ? 0 : a % b;                                                           \
    return NULL;                                                                          \
  }                                                                                       \
  static inline vm_status_t vm_floor_div_##suffix(type a, type b, type* out) {            \
    vm_status_t status = vm_div_##suffix(a, b, out);                                      \
    if (b != 0 && b != -1 && a % b != 0 && (a < 0) != (b < 0)) *out -= 1;                 \
    return status;                                                                        \
  }                                                                                       \
  static inline vm_status_t vm_floor_mod_##suffix(type a, type b, type* out) {            \
    vm_status_t status = vm_rem_##suffix(a, b, out);                                      \
    if (b != 0 && *out != 0 && (a < 0) != (b < 0)) *out += b;                             \
    return status;                                                                        \
  }

VM_DEFINE_DIVISIONS(i32, int32_t, uint32_t)
VM_DEFINE_DIVISIONS(i64, int64_t, uint64_t)

#define VM_DEFINE_CHECKED(name)                                                           \
  static inline vm_status_t vm_checked_##name##_i64(int64_t a, int64_t b, int64_t* out) { \
    if (!__builtin_##name##_overflow(a, b, out)) return NULL;                             \
    return vm_status_make(VM_RESOURCE_EXHAUSTED, "a size overflows 64 bits");             \
  }

VM_DEFINE_CHECKED(add)
VM_DEFINE_CHECKED(sub)
VM_DEFINE_CHECKED(mul)

/* The volatile keeps a compiler from fusing the product into a later add, which would skip its rounding. */
static inline float vm_mul_f32(float a, float b) {
  volatile float product = a * b;
  return product;
}

static inline int32_t vm_saturate_i32(float value) {
  if (isnan(value)) return 0;
  return value >= 0x1p31f ? INT32_MAX : value <= -0x1p31f ? INT32_MIN : (int32_t)value;
}

static inline int64_t vm_saturate_i64(float value) {
  if (isnan(value)) return 0;
  return value >= 0x1p63f ? INT64_MAX : value <= -0x1p63f ? INT64_MIN : (int64_t)value;
}

#endif
