// `hal.buffer`: aligned memory that kernels read and write.
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "hal_module.h"

enum { ALIGNMENT = 64, RANDOM_BYTES = 256 };
// A shrinking buffer gives its memory back once it would use less than this fraction of it, and waste this much.
enum { MIN_USED_FRACTION = 8, MAX_WASTED_BYTES = 4 << 20 };

static void destroy(vm_ref_t* ref) {
  free(((hal_buffer*)ref)->block);
  free(ref);
}

const vm_type_t hal_buffer_type = {"hal.buffer", destroy};

static vm_status_t create(hal_region region, vm_ref_t** out) {
  hal_buffer* buffer = calloc(1, sizeof *buffer);
  if (!buffer) return vm_out_of_memory();
  vm_ref_init(&buffer->ref, &hal_buffer_type);
  buffer->region = region;
  vm_ref_move(out, &buffer->ref);
  return NULL;
}

static vm_status_t check_writable(vm_ref_t* ref) {
  vm_status_t status = vm_ref_check(ref, &hal_buffer_type);
  if (status || ((hal_buffer*)ref)->region.writable) return status;
  return vm_status_make(VM_PERMISSION_DENIED, "the buffer is read-only");
}

vm_status_t hal_buffer_allocate(void* state, vm_ref_t** out) {
  static _Alignas(ALIGNMENT) char nothing;  // Even an empty tensor has an address once it is allocated.
  return create((hal_region){.data = &nothing, .writable = 1}, out);
}

vm_status_t hal_buffer_wrap(void* state, vm_ref_t* rodata, vm_ref_t** out) {
  vm_status_t status = vm_ref_check(rodata, &vm_buffer_type);
  if (status) return status;
  const vm_buffer_t* source = (vm_buffer_t*)rodata;
  return create((hal_region){.data = (void*)source->data, .length = source->length}, out);
}

vm_status_t hal_buffer_length(void* state, vm_ref_t* ref, int64_t* out) {
  vm_status_t status = vm_ref_check(ref, &hal_buffer_type);
  if (!status) *out = (int64_t)((hal_buffer*)ref)->region.length;
  return status;
}

vm_status_t hal_buffer_resize(void* state, vm_ref_t* ref, int64_t length) {
  vm_status_t status = check_writable(ref);
  if (status) return status;
  if (length < 0) return vm_fail(VM_OUT_OF_RANGE, "a buffer cannot have {} bytes", &length);
  hal_buffer* buffer = (hal_buffer*)ref;
  size_t wanted = (size_t)length, capacity = buffer->capacity;
  if (wanted > capacity || (capacity - wanted > MAX_WASTED_BYTES && wanted < capacity / MIN_USED_FRACTION)) {
    char* block = calloc(1, wanted + ALIGNMENT);
    if (!block) return vm_fail(VM_RESOURCE_EXHAUSTED, "cannot allocate a buffer of {} bytes", &length);
    free(buffer->block);
    buffer->block = block;
    buffer->region.data = block + -(uintptr_t)block % ALIGNMENT;
    buffer->capacity = wanted;
  }
  buffer->region.length = wanted;
  return NULL;
}

vm_status_t hal_buffer_ensure(void* state, vm_ref_t* ref, int64_t length, int32_t byte) {
  int64_t present = 0;
  vm_status_t status = hal_buffer_length(state, ref, &present);
  if (status || present == length) return status;
  status = hal_buffer_resize(state, ref, length);
  return status ? status : hal_buffer_fill(state, ref, byte);
}

vm_status_t hal_buffer_fill(void* state, vm_ref_t* ref, int32_t byte) {
  vm_status_t status = check_writable(ref);
  if (status) return status;
  const hal_region region = ((hal_buffer*)ref)->region;
  memset(region.data, byte, region.length);
  if (byte == RANDOM_BYTES && getentropy(region.data, region.length)) {
    return vm_fail(VM_FAILED_PRECONDITION, "the system gave no entropy to seed a random generator with", NULL);
  }
  return NULL;
}

vm_status_t hal_buffer_load(void* state, vm_ref_t* ref, int64_t offset, int32_t width, int64_t* out) {
  int64_t length = 0;
  vm_status_t status = hal_buffer_length(state, ref, &length);
  if (status) return status;
  const int64_t values[] = {width, offset, length};
  if (width != 1 && width != 2 && width != 4 && width != 8) {
    return vm_fail(VM_INVALID_ARGUMENT, "cannot load an integer of {} bytes", values);
  }
  if (offset < 0 || offset > length - width) {
    return vm_fail(VM_OUT_OF_RANGE, "{} bytes at offset {} are outside a buffer of {} bytes", values);
  }
  const signed char* bytes = (signed char*)((hal_buffer*)ref)->region.data + offset;
  *out = bytes[width - 1] < 0 ? -1 : 0;  // The sign fills what the little-endian copy leaves.
  memcpy(out, bytes, (size_t)width);
  return NULL;
}
