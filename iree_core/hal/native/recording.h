// The stored form of a command buffer, as `recorder.py` writes it (little-endian):
//   header, commands, bindings, push constants, NUL-terminated texts.
// Each command takes the next `binding_count` bindings and `constant_count` constants.
#ifndef HAL_RECORDING_H
#define HAL_RECORDING_H

#include <stdint.h>

enum { HAL_RECORDING_MAGIC = 0x444d4348, HAL_RECORDING_VERSION = 1 };

// Twice a literal, or one more than twice the index of a parameter.
typedef int64_t hal_operand;

typedef enum {
  HAL_DISPATCH,           // argument: entry point
  HAL_DISPATCH_INDIRECT,  // argument: entry point; an extra, last binding holds three uint32_t workgroup counts
  HAL_COPY,               // bindings: source, target
  HAL_FILL,               // argument: byte; bindings: target
  HAL_JUMP,               // argument: command index
  HAL_JUMP_IF_ZERO,       // argument: command index; bindings: one byte
} hal_opcode;

typedef struct {
  uint32_t magic, version;
  uint32_t command_count, binding_count, constant_count, text_length;
} hal_recording_header;

typedef struct {
  uint16_t opcode;
  uint16_t barrier;  // 0: independent of the dispatches since the last barrier.
  uint32_t argument;
  uint32_t binding_count, constant_count;
  uint32_t label, failure;  // Offsets into the texts.
  hal_operand workgroups[3];
  hal_operand scratch;  // Bytes per worker.
  hal_operand cost;     // Estimated nanoseconds on one core.
  hal_operand work;     // Multiply-adds.
} hal_command;

typedef struct {
  uint32_t slot, writes;
  hal_operand offset, length;
} hal_binding;

#endif
