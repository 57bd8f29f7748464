// The `hal` VM module: what translated modules import. `iree_core/hal/module.py` is its twin in Python.
#ifndef SHIM_HAL_MODULE_H
#define SHIM_HAL_MODULE_H

#include "executor.h"
#include "vm.h"

// The first argument of every function below. Those of buffers do not look at it.
typedef struct {
  hal_device* device;
  const hal_library_v0* kernels;
} hal_module_state;

typedef struct {
  vm_ref_t ref;
  hal_region region;
  size_t capacity;
  void* block;  // The allocation around the region, unless it wraps rodata.
} hal_buffer;

extern const vm_type_t hal_buffer_type;

vm_status_t hal_buffer_allocate(void* state, vm_ref_t** out);
vm_status_t hal_buffer_wrap(void* state, vm_ref_t* rodata, vm_ref_t** out);
vm_status_t hal_buffer_length(void* state, vm_ref_t* buffer, int64_t* out);
// Keeps the memory and its contents if it suits `length`; otherwise moves to zeroed memory.
vm_status_t hal_buffer_resize(void* state, vm_ref_t* buffer, int64_t length);
// Resizes and fills, unless the buffer has this length already.
vm_status_t hal_buffer_ensure(void* state, vm_ref_t* buffer, int64_t length, int32_t byte);
// A `byte` of 256 asks for the system's entropy.
vm_status_t hal_buffer_fill(void* state, vm_ref_t* buffer, int32_t byte);
// The signed integer of `width` bytes at `offset`.
vm_status_t hal_buffer_load(void* state, vm_ref_t* buffer, int64_t offset, int32_t width, int64_t* out);

vm_status_t hal_executable_create(void* state, vm_ref_t* content, vm_ref_t** out);
vm_status_t hal_command_buffer_create(void* state, vm_ref_t* executable, vm_ref_t* recording, vm_ref_t** out);
vm_status_t hal_command_buffer_execute(void* state, vm_ref_t* commands, vm_ref_t* parameters, vm_ref_t* buffers);

#endif
