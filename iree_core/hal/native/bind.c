// Resolves operands and checks ranges, so that running needs no checks and no allocation.
#include <inttypes.h>

#include "commands.h"
#include "device.h"
#include "system.h"

// A fork and join takes a few hundred nanoseconds, and the operands have to travel to another core's cache.
#define MIN_SHARED_COST_NS 3000
// Keeps sums of costs from overflowing.
#define MAX_COST_NS (INT64_MAX / (2 * HAL_MAX_TASKS))

static inline int64_t resolve(hal_operand operand, const int64_t* parameters) {
  return operand & 1 ? parameters[operand >> 1] : operand >> 1;
}

static inline bool fits_uint32(int64_t value) { return (uint64_t)value <= UINT32_MAX; }

hal_status hal_count_workgroups(hal_commands* commands, hal_step* step) {
  const uint32_t* count = step->state.workgroup_count;
  uint64_t plane = (uint64_t)count[0] * count[1];
  if (count[2] && (plane > UINT32_MAX || plane * count[2] > UINT32_MAX)) {
    return hal_fail(commands, step, HAL_OUT_OF_RANGE,
                    "%" PRIu32 " x %" PRIu32 " x %" PRIu32 " workgroups exceed 32 bits", count[0], count[1], count[2]);
  }
  step->workgroups = (uint32_t)(plane * count[2]);
  return HAL_OK;
}

bool hal_worth_sharing(const hal_commands* commands, int64_t cost, uint64_t workgroups) {
  return cost >= MIN_SHARED_COST_NS && workgroups > 1 && hal_device_thread_count(commands->device) > 1;
}

static hal_status bind_workgroups(hal_commands* commands, hal_step* step, const int64_t* parameters) {
  for (int axis = 0; axis < 3; ++axis) {
    int64_t count = resolve(step->command->workgroups[axis], parameters);
    if (!fits_uint32(count)) {
      return hal_fail(commands, step, HAL_OUT_OF_RANGE, "workgroup count %" PRId64 " does not fit 32 bits", count);
    }
    step->state.workgroup_count[axis] = (uint32_t)count;
  }
  return hal_count_workgroups(commands, step);
}

static hal_status bind_scalars(hal_commands* commands, hal_step* step, const int64_t* parameters) {
  uint32_t* constants = (uint32_t*)step->state.push_constants;
  for (size_t i = 0; i < step->state.push_constant_count; ++i) {
    int64_t value = resolve(step->constants[i], parameters);
    if (value < INT32_MIN || value > INT32_MAX) {  // Kernels read them as signed.
      return hal_fail(commands, step, HAL_OUT_OF_RANGE, "push constant %" PRId64 " does not fit 32 bits", value);
    }
    constants[i] = (uint32_t)value;
  }
  step->scratch = resolve(step->command->scratch, parameters);
  if ((uint64_t)step->scratch > INT32_MAX) {
    return hal_fail(commands, step, HAL_OUT_OF_RANGE, "scratch size %" PRId64 " does not fit 32 bits", step->scratch);
  }
  // Only an estimate. One that is negative has overflowed, so it is large.
  uint64_t cost = (uint64_t)resolve(step->command->cost, parameters);
  step->cost = cost > MAX_COST_NS ? MAX_COST_NS : (int64_t)cost;
  step->work = resolve(step->command->work, parameters);
  return HAL_OK;
}

static hal_status bind_ranges(hal_commands* commands, hal_step* step, const int64_t* parameters,
                              const hal_region* regions) {
  void** pointers = (void**)step->state.binding_ptrs;
  size_t* lengths = (size_t*)step->state.binding_lengths;
  for (size_t i = 0, count = step->command->binding_count; i < count; ++i) {
    const hal_binding* binding = &step->bindings[i];
    const hal_region* region = &regions[binding->slot];
    int64_t length = resolve(binding->length, parameters);
    int64_t offset = length ? resolve(binding->offset, parameters) : 0;  // An empty range fits anywhere.
    if ((uint64_t)offset > region->length || (uint64_t)length > region->length - (uint64_t)offset) {
      return hal_fail(commands, step, HAL_OUT_OF_RANGE,
                      "binding %zu (%" PRId64 " bytes at offset %" PRId64 ") is outside its buffer of %zu bytes", i,
                      length, offset, region->length);
    }
    if (binding->writes && !region->writable) {
      return hal_fail(commands, step, HAL_READ_ONLY, "binding %zu writes to a read-only buffer", i);
    }
    pointers[i] = (void*)((uintptr_t)region->data + (uintptr_t)offset);
    lengths[i] = (size_t)length;
  }
  return HAL_OK;
}

static hal_status check_lengths(hal_commands* commands, const hal_step* step) {
  const size_t* lengths = step->state.binding_lengths;
  if (step->opcode == HAL_COPY && lengths[0] != lengths[1]) {
    return hal_fail(commands, step, HAL_OUT_OF_RANGE, "cannot copy %zu bytes to %zu bytes", lengths[0], lengths[1]);
  }
  if (step->opcode == HAL_JUMP_IF_ZERO && lengths[0] != 1) {
    return hal_fail(commands, step, HAL_OUT_OF_RANGE, "a condition takes 1 byte, not %zu", lengths[0]);
  }
  if (step->opcode == HAL_DISPATCH_INDIRECT && lengths[step->state.binding_count] != 3 * sizeof(uint32_t)) {
    return hal_fail(commands, step, HAL_OUT_OF_RANGE, "workgroup counts take 12 bytes, not %zu",
                    lengths[step->state.binding_count]);
  }
  return HAL_OK;
}

static hal_status bind_step(hal_commands* commands, hal_step* step, const int64_t* parameters,
                            const hal_region* regions) {
  hal_status status;
  if (step->opcode == HAL_DISPATCH) {
    if ((status = bind_workgroups(commands, step, parameters))) return status;
    if (step->workgroups == 0) {  // It never runs, so its other operands need not make sense.
      step->scratch = step->cost = step->work = 0;
      return HAL_OK;
    }
  }
  if (step->entry_point && (status = bind_scalars(commands, step, parameters))) return status;
  if ((status = bind_ranges(commands, step, parameters, regions))) return status;
  return step->opcode == HAL_DISPATCH ? HAL_OK : check_lengths(commands, step);
}

static hal_status reserve_scratch(hal_commands* commands, size_t needed) {
  size_t stride = (needed + HAL_CACHE_LINE - 1) / HAL_CACHE_LINE * HAL_CACHE_LINE;
  if (stride <= commands->scratch_stride) return HAL_OK;
  char* scratch = hal_allocate_aligned(HAL_CACHE_LINE, stride * hal_device_thread_count(commands->device));
  if (!scratch) return hal_fail(commands, NULL, HAL_OUT_OF_MEMORY, "cannot allocate %zu bytes of scratch", needed);
  hal_free_aligned(commands->scratch);
  commands->scratch = scratch;
  commands->scratch_stride = stride;
  for (size_t i = 0; i < commands->step_count; ++i) commands->steps[i].state.scratch = scratch;
  return HAL_OK;
}

// Joins independent dispatches into jobs. Going backwards gives every step a valid job, wherever a jump lands.
static void plan_jobs(hal_commands* commands) {
  uint32_t steps = 0;
  uint64_t workgroups = 0;
  int64_t cost = 0;
  for (size_t index = commands->step_count; index-- > 0;) {
    hal_step* step = &commands->steps[index];
    if (step->opcode == HAL_DISPATCH) {
      steps += 1;
      workgroups += step->workgroups;
      cost += step->cost;
      step->shared_steps = hal_worth_sharing(commands, cost, workgroups) ? steps : 0;
    }
    if (step->opcode != HAL_DISPATCH || step->command->barrier || steps == HAL_MAX_TASKS) steps = workgroups = cost = 0;
  }
}

hal_status hal_bind(hal_commands* commands, const int64_t* parameters, size_t parameter_count,
                    const hal_region* regions, size_t region_count) {
  commands->bound = false;
  if (parameter_count < commands->parameter_count || region_count < commands->region_count) {
    return hal_fail(commands, NULL, HAL_OUT_OF_RANGE,
                    "the commands need %zu parameters and %zu buffers, got %zu and %zu", commands->parameter_count,
                    commands->region_count, parameter_count, region_count);
  }
  hal_status status;
  int64_t scratch = 0;
  for (size_t index = 0; index < commands->step_count; ++index) {
    hal_step* step = &commands->steps[index];
    if ((status = bind_step(commands, step, parameters, regions))) return status;
    if (step->scratch > scratch) scratch = step->scratch;
  }
  if ((status = reserve_scratch(commands, (size_t)scratch))) return status;
  if (hal_device_thread_count(commands->device) > 1) plan_jobs(commands);
  commands->bound = true;
  return HAL_OK;
}
