// Runs a bound command buffer.
#include <string.h>

#include "commands.h"
#include "device.h"
#include "processor.h"
#include "system.h"

// How long loops run before the caller gets a chance to handle signals.
#define SUSPEND_AFTER_NS 20000000

// `owner` is 0 when idle. Otherwise it names the process generation, so that a run in a thread that a fork left
// behind does not lock the child out, and its low bit is set while the run is suspended.
static inline uint32_t running_owner(void) { return hal_process_generation << 1; }
static inline uint32_t suspended_owner(void) { return running_owner() | 1; }

static bool acquire(hal_commands* commands) {
  uint32_t owner = atomic_load_explicit(&commands->owner, memory_order_relaxed);
  return owner >> 1 != hal_process_generation &&
         atomic_compare_exchange_strong(&commands->owner, &owner, running_owner());
}

static hal_status release(hal_commands* commands, hal_status status) {
  atomic_store_explicit(&commands->owner, status == HAL_SUSPENDED ? suspended_owner() : 0, memory_order_release);
  return status;
}

// Returns false if a workgroup fails.
static inline bool run_workgroups(hal_entry_point_v0 entry_point, const hal_dispatch_state_v0* state, uint32_t begin,
                                  uint32_t end) {
  const uint32_t columns = state->workgroup_count[0], rows = state->workgroup_count[1];
  uint32_t id[3] = {0, 0, 0};
  if (begin) {
    id[0] = begin % columns;
    id[1] = begin / columns % rows;
    id[2] = begin / columns / rows;
  }
  for (uint32_t left = end - begin; left; --left) {
    if (entry_point(state, id) != 0) return false;
    if (++id[0] < columns) continue;
    id[0] = 0;
    if (++id[1] < rows) continue;
    id[1] = 0;
    ++id[2];
  }
  return true;
}

static hal_status report_failure(hal_commands* commands, const hal_step* step) {
  const char* failure = commands->texts + step->command->failure;
  return *failure ? hal_fail(commands, NULL, HAL_KERNEL_FAILED, "%s", failure)
                  : hal_fail(commands, step, HAL_KERNEL_FAILED, "the kernel failed");
}

typedef struct {
  const hal_step* steps;
  size_t scratch_stride;
  _Atomic uint32_t failed_steps;  // One bit each.
} shared_job;

static void run_job_part(void* context, uint32_t worker, uint32_t task, uint32_t begin, uint32_t end) {
  shared_job* job = context;
  const hal_step* step = &job->steps[task];
  hal_dispatch_state_v0 state = step->state;
  state.scratch = (void*)((uintptr_t)state.scratch + worker * job->scratch_stride);
  if (!run_workgroups(step->entry_point, &state, begin, end)) atomic_fetch_or(&job->failed_steps, 1u << task);
}

static hal_status run_shared(hal_commands* commands, const hal_step* steps, uint32_t step_count) {
  _Alignas(HAL_CACHE_LINE) shared_job job = {steps, commands->scratch_stride, 0};
  uint32_t workgroups[HAL_MAX_TASKS];
  for (uint32_t i = 0; i < step_count; ++i) workgroups[i] = steps[i].workgroups;
  hal_device_run(commands->device, run_job_part, &job, workgroups, step_count);
  uint32_t failed = atomic_load(&job.failed_steps);
  // The earliest failure is the one that a single thread would report.
  return failed ? report_failure(commands, &steps[__builtin_ctz(failed)]) : HAL_OK;
}

static inline hal_status run_on_caller(hal_commands* commands, const hal_step* step) {
  return run_workgroups(step->entry_point, &step->state, 0, step->workgroups) ? HAL_OK : report_failure(commands, step);
}

hal_status hal_run_step(hal_commands* commands, const hal_step* step) {
  void* const* pointers = step->state.binding_ptrs;
  const size_t* lengths = step->state.binding_lengths;
  switch (step->opcode) {
    case HAL_COPY:
      if (lengths[0] && pointers[1] != pointers[0]) memmove(pointers[1], pointers[0], lengths[0]);
      return HAL_OK;
    case HAL_FILL:
      if (lengths[0]) memset(pointers[0], (int)step->argument, lengths[0]);
      return HAL_OK;
    default:
      return step->shared_steps ? run_shared(commands, step, 1) : run_on_caller(commands, step);
  }
}

static hal_status read_workgroup_counts(hal_commands* commands, hal_step* step) {
  hal_dispatch_state_v0* state = &step->state;
  memcpy(state->workgroup_count, state->binding_ptrs[state->binding_count], sizeof state->workgroup_count);
  hal_status status = hal_count_workgroups(commands, step);
  step->shared_steps = hal_worth_sharing(commands, step->cost, step->workgroups);
  return status;
}

static hal_status run_unusual_step(hal_commands* commands, size_t index) {
  hal_step* step = &commands->steps[index];
  hal_status status = step->opcode == HAL_DISPATCH_INDIRECT ? read_workgroup_counts(commands, step) : HAL_OK;
  if (status != HAL_OK || (step->entry_point && step->workgroups == 0)) return status;
  if (commands->instrument) return commands->instrument(commands->instrument_context, commands, index, step);
  return hal_run_step(commands, step);
}

static hal_status run_steps(hal_commands* commands, size_t index) {
  const hal_step* steps = commands->steps;
  const size_t step_count = commands->step_count;
  const bool instrumented = commands->instrument != NULL;
  int64_t deadline = 0;
  hal_status status = HAL_OK;
  while (index < step_count && status == HAL_OK) {
    const hal_step* step = &steps[index];
    if (step->opcode == HAL_DISPATCH && !instrumented) {
      status = step->shared_steps ? run_shared(commands, step, step->shared_steps) : run_on_caller(commands, step);
      index += step->shared_steps ? step->shared_steps : 1;
    } else if (step->opcode != HAL_JUMP && step->opcode != HAL_JUMP_IF_ZERO) {
      status = run_unusual_step(commands, index++);
    } else if (step->opcode == HAL_JUMP_IF_ZERO && *(const uint8_t*)step->state.binding_ptrs[0] != 0) {
      index += 1;
    } else {
      if (step->argument <= index) {
        int64_t now = hal_rough_now_ns();
        if (!deadline) deadline = now + SUSPEND_AFTER_NS;
        if (now >= deadline) status = HAL_SUSPENDED;
      }
      index = step->argument;
    }
  }
  if (status == HAL_SUSPENDED) commands->next_step = index;
  return status;
}

static hal_status run_from(hal_commands* commands, size_t index) {
  hal_float_mode callers_mode = hal_get_float_mode();
  hal_set_float_mode(HAL_KERNEL_FLOAT_MODE);
  hal_status status = run_steps(commands, index);
  hal_set_float_mode(callers_mode);
  if (status != HAL_SUSPENDED) hal_device_rest(commands->device);
  return status;
}

hal_status hal_commands_execute(hal_commands* commands, const void* parameters, size_t parameter_count,
                                const void* regions, size_t region_count) {
  if (!acquire(commands)) return HAL_BUSY;
  hal_status status = hal_bind(commands, parameters, parameter_count, regions, region_count);
  return release(commands, status == HAL_OK ? run_from(commands, 0) : status);
}

hal_status hal_commands_bind(hal_commands* commands, const void* parameters, size_t parameter_count,
                             const void* regions, size_t region_count) {
  if (!acquire(commands)) return HAL_BUSY;
  return release(commands, hal_bind(commands, parameters, parameter_count, regions, region_count));
}

hal_status hal_commands_replay(hal_commands* commands) {
  if (!acquire(commands)) return HAL_BUSY;
  return release(commands, commands->bound ? run_from(commands, 0) : HAL_UNBOUND);
}

hal_status hal_commands_resume(hal_commands* commands) {
  uint32_t expected = suspended_owner();
  if (!atomic_compare_exchange_strong(&commands->owner, &expected, running_owner())) return HAL_BUSY;
  return release(commands, run_from(commands, commands->next_step));
}

void hal_commands_abandon(hal_commands* commands) {
  uint32_t expected = suspended_owner();
  atomic_compare_exchange_strong(&commands->owner, &expected, 0);
}
