/* Statuses, refs, buffers and module descriptors. */
#include "vm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct vm_failure {
  vm_code_t code;
  const char* message; /* Follows this struct in the same allocation. */
};

static struct vm_failure out_of_memory = {VM_RESOURCE_EXHAUSTED, "out of memory"};

vm_status_t vm_out_of_memory(void) { return &out_of_memory; }

/* A failure with `capacity` zeroed bytes for its message, or NULL. */
static vm_status_t allocate_failure(vm_code_t code, size_t capacity, char** out_message) {
  vm_status_t status = calloc(1, sizeof *status + capacity);
  if (status == NULL) return NULL;
  status->code = code;
  status->message = *out_message = (char*)(status + 1);
  return status;
}

vm_status_t vm_status_make(vm_code_t code, const char* message) {
  char* text;
  vm_status_t status = allocate_failure(code, strlen(message) + 1, &text);
  if (status == NULL) return vm_out_of_memory();
  strcpy(text, message);
  return status;
}

vm_status_t vm_fail(vm_code_t code, const char* message, const int64_t* values) {
  enum { MAX_GROWTH = 10 }; /* The 2 characters of a placeholder become at most 20. */
  char* text;
  vm_status_t status = allocate_failure(code, strlen(message) * MAX_GROWTH + 1, &text);
  if (status == NULL) return vm_out_of_memory();
  while (*message != '\0') {
    if (message[0] == '{' && message[1] == '}') {
      text += sprintf(text, "%" PRId64, *values++);
      message += 2;
    } else {
      int is_doubled_brace = (message[0] == '{' || message[0] == '}') && message[1] == message[0];
      *text++ = *message;
      message += is_doubled_brace ? 2 : 1;
    }
  }
  return status;
}

vm_code_t vm_status_code(vm_status_t status) { return status == NULL ? VM_OK : status->code; }

const char* vm_status_message(vm_status_t status) { return status == NULL ? "" : status->message; }

void vm_status_free(vm_status_t status) {
  if (status != &out_of_memory) free(status);
}

void vm_ref_init(vm_ref_t* ref, const vm_type_t* type) {
  ref->type = type;
  atomic_init(&ref->count, 1);
}

void vm_ref_retain(vm_ref_t* ref) {
  if (ref != NULL) atomic_fetch_add_explicit(&ref->count, 1, memory_order_relaxed);
}

void vm_ref_release(vm_ref_t* ref) {
  if (ref != NULL && atomic_fetch_sub_explicit(&ref->count, 1, memory_order_acq_rel) == 1) ref->type->destroy(ref);
}

void vm_ref_assign(vm_ref_t** slot, vm_ref_t* ref) {
  vm_ref_retain(ref);
  vm_ref_move(slot, ref);
}

void vm_ref_move(vm_ref_t** slot, vm_ref_t* ref) {
  vm_ref_t* previous = *slot;
  *slot = ref;
  vm_ref_release(previous);
}

vm_status_t vm_ref_check(const vm_ref_t* ref, const vm_type_t* type) {
  if (ref != NULL && ref->type == type) return NULL;
  char message[128];
  snprintf(message, sizeof message, "expected a %s", type->name);
  return vm_status_make(VM_INVALID_ARGUMENT, message);
}

/* Buffers are static, so their count never reaches zero. */
const vm_type_t vm_buffer_type = {"vm.buffer", NULL};

vm_status_t vm_buffer_length(vm_ref_t* buffer, int64_t* out) {
  vm_status_t status = vm_ref_check(buffer, &vm_buffer_type);
  if (status == NULL) *out = (int64_t)((vm_buffer_t*)buffer)->length;
  return status;
}

vm_status_t vm_buffer_read(vm_ref_t* buffer, int64_t offset, int64_t length, const uint8_t** out) {
  int64_t size = 0;
  vm_status_t status = vm_buffer_length(buffer, &size);
  if (status != NULL) return status;
  if (offset < 0 || length < 0 || length > size - offset) {
    const int64_t values[] = {length, offset, size};
    return vm_fail(VM_OUT_OF_RANGE, "{} bytes at {} are outside a buffer of {} bytes", values);
  }
  *out = ((vm_buffer_t*)buffer)->data + offset;
  return NULL;
}

const vm_export_t* vm_find_export(const vm_module_t* module, const char* name) {
  for (const vm_export_t* entry = module->exports; entry->name != NULL; ++entry) {
    if (strcmp(entry->name, name) == 0) return entry;
  }
  return NULL;
}

const char* vm_find_attribute(const vm_attribute_t* attributes, const char* key) {
  for (; attributes->key != NULL; ++attributes) {
    if (strcmp(attributes->key, key) == 0) return attributes->value;
  }
  return NULL;
}
