/* Typed lists. */
#include <stdlib.h>
#include <string.h>

#include "vm.h"

#define MAX_SIZE (INT64_C(1) << 28) /* The same as in lists.py. */

/* An element of a variant list. Integers of both widths are held as VM_I64, and zeroed memory is a null ref. */
typedef struct {
  vm_element_t type;
  union {
    vm_ref_t* ref;
    int64_t i64;
    float f32;
  } value;
} variant_t;

static const size_t item_sizes[] = {
    [VM_REF] = sizeof(vm_ref_t*), [VM_I32] = sizeof(int32_t),       [VM_I64] = sizeof(int64_t),
    [VM_F32] = sizeof(float),     [VM_VARIANT] = sizeof(variant_t),
};

static void* item_at(const vm_list_t* list, size_t index) {
  return (char*)list->items + index * item_sizes[list->element];
}

static void release_item(const vm_list_t* list, void* item) {
  const variant_t* variant = list->element == VM_VARIANT ? item : NULL;
  if (list->element == VM_REF) vm_ref_release(*(vm_ref_t**)item);
  if (variant != NULL && variant->type == VM_REF) vm_ref_release(variant->value.ref);
}

static void shrink(vm_list_t* list, size_t size) {
  while (list->size > size) release_item(list, item_at(list, --list->size));
}

static vm_status_t grow(vm_list_t* list, size_t size) {
  size_t item_size = item_sizes[list->element];
  if (size > list->capacity) {
    size_t capacity = size > 2 * list->capacity ? size : 2 * list->capacity;
    void* items = capacity > SIZE_MAX / item_size ? NULL : realloc(list->items, capacity * item_size);
    if (items == NULL) return vm_out_of_memory();
    list->items = items;
    list->capacity = capacity;
  }
  memset(item_at(list, list->size), 0, (size - list->size) * item_size);
  list->size = size;
  return NULL;
}

static void destroy_list(vm_ref_t* ref) {
  vm_list_t* list = (vm_list_t*)ref;
  shrink(list, 0);
  free(list->items);
  free(list);
}

const vm_type_t vm_list_type = {"vm.list", destroy_list};

vm_status_t vm_list_create(vm_element_t element, const char* ref_type_name, int64_t size, vm_ref_t** out) {
  vm_list_t* list = calloc(1, sizeof *list);
  if (list == NULL) return vm_out_of_memory();
  vm_ref_init(&list->ref, &vm_list_type);
  list->element = element;
  list->ref_type_name = ref_type_name;
  vm_status_t status = vm_list_resize(&list->ref, size);
  if (status == NULL) vm_ref_assign(out, &list->ref);
  vm_ref_release(&list->ref);
  return status;
}

vm_status_t vm_list_size(vm_ref_t* ref, int64_t* out) {
  vm_status_t status = vm_ref_check(ref, &vm_list_type);
  if (status == NULL) *out = (int64_t)((vm_list_t*)ref)->size;
  return status;
}

vm_status_t vm_list_resize(vm_ref_t* ref, int64_t size) {
  vm_status_t status = vm_ref_check(ref, &vm_list_type);
  if (status != NULL) return status;
  if (size < 0 || size > MAX_SIZE) return vm_fail(VM_OUT_OF_RANGE, "a list cannot have {} elements", &size);
  vm_list_t* list = (vm_list_t*)ref;
  if ((size_t)size > list->size) return grow(list, (size_t)size);
  shrink(list, (size_t)size);
  return NULL;
}

static vm_status_t type_mismatch(void) {
  return vm_status_make(VM_INVALID_ARGUMENT, "the list holds elements of another type");
}

/* Fails unless `ref` is a list that can hold `type` and has an element `index`. */
static vm_status_t check_access(vm_ref_t* ref, int64_t index, vm_element_t type) {
  vm_status_t status = vm_ref_check(ref, &vm_list_type);
  if (status != NULL) return status;
  const vm_list_t* list = (vm_list_t*)ref;
  if (list->element != type && list->element != VM_VARIANT) return type_mismatch();
  return (uint64_t)index < list->size ? NULL : vm_status_make(VM_OUT_OF_RANGE, "list index out of range");
}

/* Copies an element to `out`, which points at a `type`. A ref is borrowed. */
static vm_status_t get(vm_ref_t* ref, int64_t index, vm_element_t type, void* out) {
  vm_status_t status = check_access(ref, index, type);
  if (status != NULL) return status;
  const vm_list_t* list = (vm_list_t*)ref;
  const void* item = item_at(list, (size_t)index);
  if (list->element == VM_VARIANT) {
    const variant_t* variant = item;
    if (type == VM_I32 && variant->type == VM_I64 && variant->value.i64 == (int32_t)variant->value.i64) {
      *(int32_t*)out = (int32_t)variant->value.i64;
      return NULL;
    }
    if (variant->type != type) return type_mismatch();
    item = &variant->value;
  }
  memcpy(out, item, item_sizes[type]);
  return NULL;
}

/* Copies an element from `value`, which points at a `type`. A ref is retained. */
static vm_status_t set(vm_ref_t* ref, int64_t index, vm_element_t type, const void* value) {
  vm_status_t status = check_access(ref, index, type);
  if (status != NULL) return status;
  const vm_list_t* list = (vm_list_t*)ref;
  vm_ref_t* stored = type == VM_REF ? *(vm_ref_t* const*)value : NULL;
  if (stored != NULL && list->ref_type_name != NULL && strcmp(stored->type->name, list->ref_type_name) != 0) {
    return type_mismatch();
  }
  void* item = item_at(list, (size_t)index);
  vm_ref_retain(stored);
  release_item(list, item);
  if (list->element == VM_VARIANT) {
    variant_t* variant = item;
    if (type == VM_I32) {
      *variant = (variant_t){VM_I64, {.i64 = *(const int32_t*)value}};
      return NULL;
    }
    variant->type = type;
    item = &variant->value;
  }
  memcpy(item, value, item_sizes[type]);
  return NULL;
}

vm_status_t vm_list_get_i32(vm_ref_t* list, int64_t index, int32_t* out) { return get(list, index, VM_I32, out); }
vm_status_t vm_list_get_i64(vm_ref_t* list, int64_t index, int64_t* out) { return get(list, index, VM_I64, out); }
vm_status_t vm_list_get_f32(vm_ref_t* list, int64_t index, float* out) { return get(list, index, VM_F32, out); }

vm_status_t vm_list_get_ref(vm_ref_t* list, int64_t index, vm_ref_t** out) {
  vm_ref_t* borrowed = NULL;
  vm_status_t status = get(list, index, VM_REF, &borrowed);
  if (status == NULL) vm_ref_assign(out, borrowed);
  return status;
}

vm_status_t vm_list_set_i32(vm_ref_t* list, int64_t index, int32_t value) { return set(list, index, VM_I32, &value); }
vm_status_t vm_list_set_i64(vm_ref_t* list, int64_t index, int64_t value) { return set(list, index, VM_I64, &value); }
vm_status_t vm_list_set_f32(vm_ref_t* list, int64_t index, float value) { return set(list, index, VM_F32, &value); }
vm_status_t vm_list_set_ref(vm_ref_t* list, int64_t index, vm_ref_t* value) { return set(list, index, VM_REF, &value); }
