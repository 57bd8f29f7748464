// The inside of a command buffer, shared by the files that verify, bind, run and instrument it.
#ifndef HAL_COMMANDS_H
#define HAL_COMMANDS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "executor.h"
#include "recording.h"

// A command with its operands resolved.
typedef struct {
  hal_dispatch_state_v0 state;  // With the scratch of worker 0.
  hal_entry_point_v0 entry_point;
  uint32_t opcode, argument;
  uint32_t workgroups;    // In all three dimensions together.
  uint32_t shared_steps;  // How many steps from here go to the device as one job; 0 keeps this one on the caller.
  const hal_command* command;
  const hal_binding* bindings;
  const hal_operand* constants;
  int64_t scratch, cost, work;
} hal_step;

// Runs a dispatch, copy or fill in place of `hal_run_step`.
typedef hal_status (*hal_instrument)(void* context, hal_commands* commands, size_t index, const hal_step* step);

struct hal_commands {
  _Atomic uint32_t owner;  // See run.c.
  bool bound;
  size_t step_count;
  hal_step* steps;
  size_t next_step;  // Where a suspended run goes on.
  hal_device* device;
  hal_instrument instrument;
  void* instrument_context;

  void* recording;
  const char* texts;
  size_t parameter_count, region_count;  // The least that a binding must supply.

  // The steps point into these.
  void** pointers;
  size_t* lengths;
  uint32_t* constants;
  char* scratch;
  size_t scratch_stride;

  char error[512];
};

hal_status hal_bind(hal_commands* commands, const int64_t* parameters, size_t parameter_count,
                    const hal_region* regions, size_t region_count);

// Multiplies the three counts of a step into its `workgroups`.
hal_status hal_count_workgroups(hal_commands* commands, hal_step* step);

// Whether the device's threads would finish this much work sooner than the caller alone.
bool hal_worth_sharing(const hal_commands* commands, int64_t cost, uint64_t workgroups);

// Runs one dispatch, copy or fill to its end.
hal_status hal_run_step(hal_commands* commands, const hal_step* step);

// Stores an error message that starts with the label of `step`, and returns `status`.
__attribute__((cold, format(printf, 4, 5))) hal_status hal_fail(hal_commands* commands, const hal_step* step,
                                                                hal_status status, const char* format, ...);

#endif
