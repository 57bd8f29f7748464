/* The runtime of VM modules that were translated to C: statuses, refs, lists, buffers and module descriptors.
 *
 * Every VM function, whether imported or exported, has the form
 *
 *   vm_status_t function(void* module_state, arguments..., result pointers...);
 *
 * Ref arguments are borrowed. A ref result points at a slot that holds NULL or a reference of the caller's, which the
 * callee replaces with vm_ref_assign or vm_ref_move. Results are written last, and only on success.
 */
#ifndef VM_H_
#define VM_H_

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Statuses */

typedef enum {
  VM_OK = 0,
  VM_CANCELLED = 1,
  VM_UNKNOWN = 2,
  VM_INVALID_ARGUMENT = 3,
  VM_DEADLINE_EXCEEDED = 4,
  VM_NOT_FOUND = 5,
  VM_ALREADY_EXISTS = 6,
  VM_PERMISSION_DENIED = 7,
  VM_RESOURCE_EXHAUSTED = 8,
  VM_FAILED_PRECONDITION = 9,
  VM_ABORTED = 10,
  VM_OUT_OF_RANGE = 11,
  VM_UNIMPLEMENTED = 12,
  VM_INTERNAL = 13,
} vm_code_t;

/* NULL is success. Whoever receives a failure returns it or frees it. */
typedef struct vm_failure* vm_status_t;

/* A failure whose message has each `{}` replaced by the next of `values`. `{{` and `}}` are literal braces. */
vm_status_t vm_fail(vm_code_t code, const char* message, const int64_t* values);
/* A failure with exactly this message. */
vm_status_t vm_status_make(vm_code_t code, const char* message);
vm_status_t vm_out_of_memory(void);
vm_code_t vm_status_code(vm_status_t status);
const char* vm_status_message(vm_status_t status);
void vm_status_free(vm_status_t status);

/* For a function that has a variable `status` and does its clean-up at the label `done`. */
#define VM_TRY(call)                          \
  do {                                        \
    if ((status = (call)) != NULL) goto done; \
  } while (0)

/* Refs */

typedef struct vm_ref vm_ref_t;

/* A ref type is the address of its descriptor. */
typedef struct {
  const char* name;
  void (*destroy)(vm_ref_t* ref);
} vm_type_t;

/* The first member of every ref-counted object. A static object starts with a count of 1, which it never gives up. */
struct vm_ref {
  const vm_type_t* type;
  atomic_size_t count;
};

/* Starts an object's life with one reference, the caller's. */
void vm_ref_init(vm_ref_t* ref, const vm_type_t* type);
/* These four accept NULL. */
void vm_ref_retain(vm_ref_t* ref);
void vm_ref_release(vm_ref_t* ref);
/* Puts a new reference to `ref` in `slot`, and releases what it held. */
void vm_ref_assign(vm_ref_t** slot, vm_ref_t* ref);
/* The same, but takes over the caller's reference. */
void vm_ref_move(vm_ref_t** slot, vm_ref_t* ref);
/* Fails unless `ref` is an object of `type`. */
vm_status_t vm_ref_check(const vm_ref_t* ref, const vm_type_t* type);

/* Buffers: read-only bytes that outlive every reference, such as rodata. */

typedef struct {
  vm_ref_t ref;
  const uint8_t* data;
  size_t length;
} vm_buffer_t;

extern const vm_type_t vm_buffer_type;

#define VM_STATIC_BUFFER(data, length) {{&vm_buffer_type, 1}, (data), (length)}

vm_status_t vm_buffer_length(vm_ref_t* buffer, int64_t* out);
vm_status_t vm_buffer_read(vm_ref_t* buffer, int64_t offset, int64_t length, const uint8_t** out);

/* Lists */

typedef enum { VM_REF, VM_I32, VM_I64, VM_F32, VM_VARIANT } vm_element_t;

typedef struct {
  vm_ref_t ref;
  vm_element_t element;
  const char* ref_type_name; /* If set, the only type that a VM_REF list accepts. */
  size_t size, capacity;
  void* items; /* An array of vm_ref_t*, int32_t, int64_t or float. A variant list's is private. */
} vm_list_t;

extern const vm_type_t vm_list_type;

/* New elements are zero or null. `ref_type_name` may be NULL, and must outlive the list. */
vm_status_t vm_list_create(vm_element_t element, const char* ref_type_name, int64_t size, vm_ref_t** out);
vm_status_t vm_list_size(vm_ref_t* list, int64_t* out);
vm_status_t vm_list_resize(vm_ref_t* list, int64_t size);
vm_status_t vm_list_get_i32(vm_ref_t* list, int64_t index, int32_t* out);
vm_status_t vm_list_get_i64(vm_ref_t* list, int64_t index, int64_t* out);
vm_status_t vm_list_get_f32(vm_ref_t* list, int64_t index, float* out);
vm_status_t vm_list_get_ref(vm_ref_t* list, int64_t index, vm_ref_t** out);
vm_status_t vm_list_set_i32(vm_ref_t* list, int64_t index, int32_t value);
vm_status_t vm_list_set_i64(vm_ref_t* list, int64_t index, int64_t value);
vm_status_t vm_list_set_f32(vm_ref_t* list, int64_t index, float value);
vm_status_t vm_list_set_ref(vm_ref_t* list, int64_t index, vm_ref_t* value);

/* Modules. Each array ends with an entry whose first member is NULL. */

typedef struct {
  const char* key;
  const char* value;
} vm_attribute_t;

/* Cast it to the function's real type to call it. */
typedef void (*vm_function_t)(void);

typedef struct {
  const char* name;
  const char* convention;
  vm_function_t function;
  const vm_attribute_t* attributes;
} vm_export_t;

typedef struct {
  const char* name;
  const vm_attribute_t* attributes;
  const vm_export_t* exports;
  const char* const* dependencies; /* The modules that it imports from, sorted by name. */
  /* Makes a state and runs the initializer. `dependency_states` has a state for each of `dependencies`. */
  vm_status_t (*create)(void* const* dependency_states, void** out_state);
  void (*destroy)(void* state);
} vm_module_t;

/* Both return NULL if there is no such entry. */
const vm_export_t* vm_find_export(const vm_module_t* module, const char* name);
const char* vm_find_attribute(const vm_attribute_t* attributes, const char* key);

#endif
