// Kernels for testing the executor. They are linked into an executable, and into the sanitizer driver.
#include "library.h"

#define KERNEL(name) int name(const hal_dispatch_state_v0* state, __attribute__((unused)) const uint32_t* id)

static uint32_t position(const hal_dispatch_state_v0* state, const uint32_t* id) {
  return id[0] + state->workgroup_count[0] * (id[1] + state->workgroup_count[1] * id[2]);
}

// out[i] += 1 + i, so a workgroup that runs twice or never shows.
KERNEL(mark) {
  uint32_t i = position(state, id);
  ((uint32_t*)state->binding_ptrs[0])[i] += 1 + i;
  return 0;
}

// out[i] = in[count - 1 - i] + 1, which reads what other workers wrote.
KERNEL(reverse_increment) {
  const uint32_t* in = state->binding_ptrs[0];
  ((uint32_t*)state->binding_ptrs[1])[id[0]] = in[state->workgroup_count[0] - 1 - id[0]] + 1;
  return 0;
}

// Writes the counts, the push constants and the binding lengths.
KERNEL(describe) {
  volatile uint32_t* out = state->binding_ptrs[0];
  *out++ = state->push_constant_count;
  *out++ = state->binding_count;
  for (size_t i = 0; i < state->push_constant_count; ++i) *out++ = state->push_constants[i];
  for (size_t i = 0; i < state->binding_count; ++i) *out++ = state->binding_lengths[i];
  return 0;
}

// Fails in workgroup constant[0].
KERNEL(fail_at) { return id[0] == state->push_constants[0]; }

// Fails unless constant[0] words of scratch are aligned and private.
KERNEL(use_scratch) {
  volatile uint32_t* scratch = state->scratch;
  int failed = (uintptr_t)scratch % HAL_SCRATCH_ALIGNMENT != 0;
  for (uint32_t i = 0; i < state->push_constants[0]; ++i) scratch[i] = id[0];
  for (uint32_t i = 0; i < state->push_constants[0]; ++i) failed |= scratch[i] != id[0];
  return failed;
}

// Decrements a counter, and stores in a byte whether it is still not zero.
KERNEL(count_down) {
  *(uint8_t*)state->binding_ptrs[1] = --*(uint32_t*)state->binding_ptrs[0] != 0;
  return 0;
}

KERNEL(halve) {
  ((float*)state->binding_ptrs[0])[id[0]] *= 0.5f;
  return 0;
}

// Reads byte constant[0] of binding 0 or, with no binding, of the scratch; writes it back if constant[1] is set.
KERNEL(touch) {
  volatile char* base = state->binding_count ? state->binding_ptrs[0] : state->scratch;
  char value = base[(int32_t)state->push_constants[0]];
  if (state->push_constants[1]) base[(int32_t)state->push_constants[0]] = value;
  return 0;
}

// Sets flag id + constant[0] of two and waits for the other, so it ends only if both are set at the same time.
KERNEL(meet) {
  uint32_t* flags = state->binding_ptrs[0];
  uint32_t own = id[0] + state->push_constants[0];
  __atomic_store_n(&flags[own], 1, __ATOMIC_SEQ_CST);
  for (uint64_t patience = 20000000000; patience; --patience) {
    if (__atomic_load_n(&flags[1 - own], __ATOMIC_SEQ_CST)) return 0;
  }
  return 1;
}
