// `hal.executable` and `hal.command_buffer`, over the executor.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "hal_module.h"

typedef struct {
  size_t size;
  void* data;
} bytes;

typedef struct {
  vm_ref_t ref;
  hal_commands* commands;
  bool is_bound;
  bytes parameters, regions;  // Those of the last run.
} command_buffer;

static void destroy_command_buffer(vm_ref_t* ref) {
  command_buffer* self = (command_buffer*)ref;
  if (self->commands) hal_commands_destroy(self->commands);
  free(self->parameters.data);
  free(self->regions.data);
  free(self);
}

static const vm_type_t command_buffer_type = {"hal.command_buffer", destroy_command_buffer};
static const vm_type_t executable_type = {"hal.executable", NULL};

// The kernels are linked in and the module's state points at them, so one token stands for every executable.
vm_status_t hal_executable_create(void* state, vm_ref_t* content, vm_ref_t** out) {
  static vm_ref_t linked_kernels = {&executable_type, 1};
  vm_ref_assign(out, &linked_kernels);
  return NULL;
}

static vm_status_t to_status(const hal_commands* commands, hal_status status) {
  if (status == HAL_OK) return NULL;
  vm_code_t code = status == HAL_OUT_OF_MEMORY ? VM_RESOURCE_EXHAUSTED : VM_INVALID_ARGUMENT;
  return vm_status_make(code, hal_commands_error(commands, status));
}

vm_status_t hal_command_buffer_create(void* state, vm_ref_t* executable, vm_ref_t* recording, vm_ref_t** out) {
  vm_status_t status = vm_ref_check(recording, &vm_buffer_type);
  if (status) return status;
  command_buffer* self = calloc(1, sizeof *self);
  if (!self) return vm_out_of_memory();
  vm_ref_init(&self->ref, &command_buffer_type);
  const hal_module_state* module = state;
  const vm_buffer_t* blob = (vm_buffer_t*)recording;
  hal_commands* commands = NULL;
  status = to_status(NULL, hal_commands_create(module->device, module->kernels, blob->data, blob->length, &commands));
  if (!status) {
    self->commands = commands;
    vm_ref_assign(out, &self->ref);
  }
  vm_ref_release(&self->ref);
  return status;
}

static vm_status_t check_list(vm_ref_t* list, vm_element_t element) {
  vm_status_t status = vm_ref_check(list, &vm_list_type);
  if (status || ((vm_list_t*)list)->element == element) return status;
  return vm_status_make(VM_INVALID_ARGUMENT, "expected a list of parameters and a list of buffers");
}

static vm_status_t resize(command_buffer* self, bytes* kept, size_t size) {
  if (kept->data && kept->size == size) return NULL;
  void* data = calloc(1, size + 1);
  if (!data) return vm_out_of_memory();
  free(kept->data);
  *kept = (bytes){size, data};
  self->is_bound = false;
  return NULL;
}

static void update(command_buffer* self, void* kept, const void* present, size_t size) {
  if (size == 0 || memcmp(kept, present, size) == 0) return;
  memcpy(kept, present, size);
  self->is_bound = false;
}

// Binding checks every range of every command, so it is skipped while nothing has changed.
vm_status_t hal_command_buffer_execute(void* state, vm_ref_t* commands, vm_ref_t* parameters, vm_ref_t* buffers) {
  command_buffer* self = (command_buffer*)commands;
  const vm_list_t* values = (vm_list_t*)parameters;
  const vm_list_t* slots = (vm_list_t*)buffers;
  vm_status_t status;
  VM_TRY(vm_ref_check(commands, &command_buffer_type));
  VM_TRY(check_list(parameters, VM_I64));
  VM_TRY(check_list(buffers, VM_REF));
  VM_TRY(resize(self, &self->parameters, values->size * sizeof(int64_t)));
  VM_TRY(resize(self, &self->regions, slots->size * sizeof(hal_region)));
  update(self, self->parameters.data, values->items, self->parameters.size);
  hal_region* regions = self->regions.data;
  for (size_t slot = 0; slot < slots->size; ++slot) {
    vm_ref_t* buffer = ((vm_ref_t**)slots->items)[slot];
    VM_TRY(vm_ref_check(buffer, &hal_buffer_type));
    update(self, &regions[slot], &((hal_buffer*)buffer)->region, sizeof(hal_region));
  }
  hal_status outcome =
      self->is_bound ? hal_commands_replay(self->commands)
                     : hal_commands_execute(self->commands, self->parameters.data, values->size, regions, slots->size);
  while (outcome == HAL_SUSPENDED) outcome = hal_commands_resume(self->commands);
  self->is_bound = outcome == HAL_OK;
  status = to_status(self->commands, outcome);
done:
  return status;
}
