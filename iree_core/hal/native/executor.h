// The task executor: devices and command buffers. Plain C11 over `system.h`; nothing here knows Python.
#ifndef HAL_EXECUTOR_H
#define HAL_EXECUTOR_H

#include "library.h"

typedef enum {
  HAL_OK,
  HAL_SUSPENDED,  // A loop has run for a while: call `hal_commands_resume` or `hal_commands_abandon`.
  HAL_BUSY,       // Another thread is using the command buffer.
  HAL_MALFORMED,
  HAL_UNBOUND,
  HAL_OUT_OF_RANGE,
  HAL_READ_ONLY,
  HAL_OUT_OF_MEMORY,
  HAL_KERNEL_FAILED,
  HAL_KERNEL_FAULTED,  // Only with guard pages.
} hal_status;

// The memory behind one binding slot.
typedef struct {
  void* data;
  size_t length;
  size_t writable;
} hal_region;

typedef struct hal_device hal_device;
typedef struct hal_commands hal_commands;

// `requested`, brought between 1 and the number of CPUs that this process may use, by affinity and by quota.
uint32_t hal_useful_thread_count(int64_t requested);

// `thread_count` includes the caller; the others start on first use. Returns NULL when out of memory.
hal_device* hal_device_create(uint32_t thread_count);
void hal_device_destroy(hal_device* device);

// Copies and verifies a recording. `library` may be NULL; it and `device` must outlive every run.
hal_status hal_commands_create(hal_device* device, const hal_library_v0* library, const void* recording, size_t length,
                               hal_commands** created);
void hal_commands_destroy(hal_commands* commands);

// Binds an array of int64_t and an array of hal_region, then runs. Replays use the same memory.
hal_status hal_commands_execute(hal_commands* commands, const void* parameters, size_t parameter_count,
                                const void* regions, size_t region_count);
// Binds without running.
hal_status hal_commands_bind(hal_commands* commands, const void* parameters, size_t parameter_count,
                             const void* regions, size_t region_count);
hal_status hal_commands_replay(hal_commands* commands);
hal_status hal_commands_resume(hal_commands* commands);
void hal_commands_abandon(hal_commands* commands);

// Explains a status that `commands` has just returned. `commands` may be NULL if it could not be created.
const char* hal_commands_error(const hal_commands* commands, hal_status status);

size_t hal_commands_count(const hal_commands* commands);
const char* hal_commands_label(const hal_commands* commands, size_t index);
int64_t hal_commands_work(const hal_commands* commands, size_t index);

#endif
