/* The `host` module, and a program that calls the exports named on its input and prints what they give. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cases.h"
#include "client.h"
#include "store.h"

typedef union {
  int64_t I;
  int32_t i;
  float f;
} slot_t;

/* Defines `call`, which casts a function to the type of its convention. */
#include "call.inc"

static int host_state;

vm_status_t host_divide(void* state, int64_t a, int64_t b, int64_t* quotient, int64_t* remainder) {
  assert(state == &host_state);
  if (b == 0) return vm_status_make(VM_ABORTED, "host refuses");
  *quotient = a / b;
  *remainder = a % b;
  return NULL;
}

vm_status_t host_pair(void* state, vm_ref_t* ref, vm_ref_t** out) {
  assert(state == &host_state);
  vm_status_t status;
  vm_ref_t* list = NULL;
  VM_TRY(vm_list_create(VM_REF, NULL, 2, &list));
  VM_TRY(vm_list_set_ref(list, 0, ref));
  VM_TRY(vm_list_set_ref(list, 1, ref));
  vm_ref_assign(out, list);
done:
  vm_ref_release(list);
  return status;
}

static void print_failure(vm_status_t status) {
  printf("failure %d %s\n", (int)vm_status_code(status), vm_status_message(status));
  vm_status_free(status);
}

/* Each line is a name and four slots. */
static void run_cases(void) {
  void *state = NULL, *dependencies[] = {&host_state};
  assert(cases_module.create(dependencies, &state) == NULL);
  char name[100];
  slot_t in[4];
  while (scanf("%99s %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64, name, &in[0].I, &in[1].I, &in[2].I, &in[3].I) == 5) {
    slot_t out[4] = {{0}};
    vm_status_t status = call(vm_find_export(&cases_module, name), state, in, out);
    if (status != NULL) {
      print_failure(status);
    } else {
      printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", out[0].I, out[1].I, out[2].I, out[3].I);
    }
  }
  cases_module.destroy(state);
}

static void run_linked_modules(void) {
  void *store = NULL, *client = NULL, *refused = NULL;
  assert(store_module.create(NULL, &store) == NULL);
  assert(client_module.create(&store, &client) == NULL);
  vm_ref_t* buffer = NULL;
  const uint8_t* data = NULL;
  assert(client_fetch(client, &buffer) == NULL);
  assert(vm_buffer_read(buffer, 0, 6, &data) == NULL);
  printf("%.6s at %d\n", (const char*)data, (int)((uintptr_t)data % 64));
  print_failure(vm_buffer_read(buffer, 1, 6, &data));
  printf("%s needs %s\n", client_module.name, client_module.dependencies[0]);
  puts(vm_find_attribute(store_module.attributes, "note"));
  puts(vm_find_attribute(vm_find_export(&store_module, "take")->attributes, "role"));
  assert(vm_find_export(&store_module, "absent") == NULL);
  print_failure(client_module.create(&store, &refused));
  vm_ref_release(buffer);
  client_module.destroy(client);
  store_module.destroy(store);
}

int main(int count, char** arguments) {
  if (count > 1 && strcmp(arguments[1], "linked") == 0) {
    run_linked_modules();
  } else {
    run_cases();
  }
  return 0;
}
