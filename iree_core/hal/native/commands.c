// Creates command buffers. A recording is verified here, once, so that binding and running can trust its structure.
#include "commands.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "system.h"

static bool header_is_valid(const hal_recording_header* header, size_t length) {
  uint64_t expected = sizeof *header + (uint64_t)header->command_count * sizeof(hal_command) +
                      (uint64_t)header->binding_count * sizeof(hal_binding) +
                      (uint64_t)header->constant_count * sizeof(hal_operand) + header->text_length;
  return header->magic == HAL_RECORDING_MAGIC && header->version == HAL_RECORDING_VERSION && expected == length;
}

static bool command_is_valid(const hal_command* command, const hal_binding* bindings,
                             const hal_recording_header* header, const hal_library_v0* library) {
  if (command->label >= header->text_length || command->failure >= header->text_length) return false;
  bool names_entry_point = library && command->argument < library->entry_point_count;
  bool names_command = command->argument <= header->command_count;
  switch (command->opcode) {
    case HAL_DISPATCH:
      return names_entry_point;
    case HAL_DISPATCH_INDIRECT:
      return names_entry_point && command->binding_count >= 1;
    case HAL_COPY:
      return command->binding_count == 2 && bindings[1].writes;
    case HAL_FILL:
      return command->binding_count == 1 && bindings[0].writes && command->argument <= UINT8_MAX;
    case HAL_JUMP:
      return command->binding_count == 0 && names_command;
    case HAL_JUMP_IF_ZERO:
      return command->binding_count == 1 && names_command;
    default:
      return false;
  }
}

static void require_operand(hal_commands* commands, hal_operand operand) {
  if (!(operand & 1)) return;
  uint64_t index = (uint64_t)operand >> 1;
  if (index >= commands->parameter_count) commands->parameter_count = index + 1;
}

// Notes which parameters and slots a step reads, so that a binding checks two counts and not every index.
static void require_inputs(hal_commands* commands, const hal_step* step) {
  const hal_command* command = step->command;
  for (int axis = 0; axis < 3; ++axis) require_operand(commands, command->workgroups[axis]);
  require_operand(commands, command->scratch);
  require_operand(commands, command->cost);
  require_operand(commands, command->work);
  for (size_t i = 0; i < command->constant_count; ++i) require_operand(commands, step->constants[i]);
  for (size_t i = 0; i < command->binding_count; ++i) {
    const hal_binding* binding = &step->bindings[i];
    require_operand(commands, binding->offset);
    require_operand(commands, binding->length);
    if (binding->slot >= commands->region_count) commands->region_count = (size_t)binding->slot + 1;
  }
}

static hal_status decode_steps(hal_commands* commands, const hal_library_v0* library) {
  const hal_recording_header* header = commands->recording;
  const hal_command* command = (const hal_command*)(header + 1);
  const hal_binding* bindings = (const hal_binding*)(command + header->command_count);
  const hal_operand* constants = (const hal_operand*)(bindings + header->binding_count);
  commands->texts = (const char*)(constants + header->constant_count);
  if (header->text_length && commands->texts[header->text_length - 1] != '\0') return HAL_MALFORMED;

  size_t first_binding = 0, first_constant = 0;
  for (size_t index = 0; index < commands->step_count; ++index, ++command) {
    if (command->binding_count > header->binding_count - first_binding ||
        command->constant_count > header->constant_count - first_constant ||
        !command_is_valid(command, bindings + first_binding, header, library)) {
      return HAL_MALFORMED;
    }
    bool indirect = command->opcode == HAL_DISPATCH_INDIRECT;
    commands->steps[index] = (hal_step){
        .state.workgroup_size = {1, 1, 1},
        .state.push_constant_count = command->constant_count,
        .state.push_constants = commands->constants + first_constant,
        .state.binding_count = command->binding_count - indirect,
        .state.binding_ptrs = commands->pointers + first_binding,
        .state.binding_lengths = commands->lengths + first_binding,
        .entry_point = indirect || command->opcode == HAL_DISPATCH ? library->entry_points[command->argument] : NULL,
        .opcode = command->opcode,
        .argument = command->argument,
        .command = command,
        .bindings = bindings + first_binding,
        .constants = constants + first_constant,
    };
    require_inputs(commands, &commands->steps[index]);
    first_binding += command->binding_count;
    first_constant += command->constant_count;
  }
  return HAL_OK;
}

// Never asks for zero bytes, so NULL always means failure.
static void* allocate_array(size_t count, size_t item_size) { return calloc(count + 1, item_size); }

hal_status hal_commands_create(hal_device* device, const hal_library_v0* library, const void* recording, size_t length,
                               hal_commands** created) {
  *created = NULL;
  hal_recording_header header;
  if (length < sizeof header) return HAL_MALFORMED;
  memcpy(&header, recording, sizeof header);
  if (!header_is_valid(&header, length)) return HAL_MALFORMED;

  hal_commands* commands = calloc(1, sizeof *commands);
  if (!commands) return HAL_OUT_OF_MEMORY;
  commands->device = device;
  commands->step_count = header.command_count;
  commands->recording = malloc(length);
  commands->steps = allocate_array(header.command_count, sizeof *commands->steps);
  commands->pointers = allocate_array(header.binding_count, sizeof *commands->pointers);
  commands->lengths = allocate_array(header.binding_count, sizeof *commands->lengths);
  commands->constants = allocate_array(header.constant_count, sizeof *commands->constants);

  hal_status status = HAL_OUT_OF_MEMORY;
  if (commands->recording && commands->steps && commands->pointers && commands->lengths && commands->constants) {
    memcpy(commands->recording, recording, length);
    status = decode_steps(commands, library);
  }
  if (status == HAL_OK) {
    *created = commands;
  } else {
    hal_commands_destroy(commands);
  }
  return status;
}

void hal_commands_destroy(hal_commands* commands) {
  if (!commands) return;
  hal_free_aligned(commands->scratch);
  free(commands->constants);
  free(commands->lengths);
  free(commands->pointers);
  free(commands->steps);
  free(commands->recording);
  free(commands);
}

hal_status hal_fail(hal_commands* commands, const hal_step* step, hal_status status, const char* format, ...) {
  const char* label = step ? commands->texts + step->command->label : "";
  int used = *label ? snprintf(commands->error, sizeof commands->error, "%.200s: ", label) : 0;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(commands->error + used, sizeof commands->error - used, format, arguments);
  va_end(arguments);
  return status;
}

const char* hal_commands_error(const hal_commands* commands, hal_status status) {
  switch (status) {
    case HAL_BUSY:
      return "the command buffer is in use by another thread";
    case HAL_MALFORMED:
      return "the command buffer is damaged, of another version, or recorded for another executable";
    case HAL_UNBOUND:
      return "the command buffer has no binding to replay";
    default:
      return commands ? commands->error : "out of memory";
  }
}

size_t hal_commands_count(const hal_commands* commands) { return commands->step_count; }

const char* hal_commands_label(const hal_commands* commands, size_t index) {
  return commands->texts + commands->steps[index].command->label;
}

int64_t hal_commands_work(const hal_commands* commands, size_t index) { return commands->steps[index].work; }
