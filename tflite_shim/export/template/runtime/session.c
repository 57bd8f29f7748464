#include "session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal_module.h"

static vm_ref_t** items(vm_ref_t* list) { return ((vm_list_t*)list)->items; }

static bool contains(shim_ints values, int wanted) {
  for (int i = 0; i < values.size; ++i) {
    if (values.data[i] == wanted) return true;
  }
  return false;
}

shim_tensor* shim_session_tensor(const shim_session* session, int index) {
  for (int i = 0; i < session->entry->tensor_count; ++i) {
    if (session->entry->tensors[i].index == index) return &session->tensors[i];
  }
  return NULL;
}

// A tensor with several roles shows the first buffer that it gets. The module fills every output's own all the same.
static vm_status_t create_buffers(shim_session* session, shim_ints indices, bool are_shared, vm_ref_t** list) {
  vm_status_t status;
  VM_TRY(vm_list_create(VM_REF, NULL, indices.size, list));
  for (int position = 0; position < indices.size; ++position) {
    shim_tensor* tensor = shim_session_tensor(session, indices.data[position]);
    vm_ref_t** slot = &items(*list)[position];
    if (are_shared && tensor->buffer) {
      vm_ref_assign(slot, tensor->buffer);
    } else {
      VM_TRY(hal_buffer_allocate(NULL, slot));
    }
    if (!tensor->buffer) tensor->buffer = *slot;
  }
done:
  return status;
}

vm_status_t shim_session_init(shim_session* session, const shim_entry* entry, void* module, vm_ref_t* shared_state) {
  *session = (shim_session){.entry = entry, .module = module, .shared_state = shared_state};
  session->tensors = calloc((size_t)entry->tensor_count + 1, sizeof *session->tensors);
  if (!session->tensors) return vm_out_of_memory();
  vm_status_t status;
  for (int i = 0; i < entry->tensor_count; ++i) {
    const shim_tensor_info* info = &entry->tensors[i];
    VM_TRY(shim_tensor_init(&session->tensors[i], info));
    if (info->state_slot >= 0) session->tensors[i].buffer = items(shared_state)[info->state_slot];
  }
  VM_TRY(create_buffers(session, entry->inputs, true, &session->inputs));
  VM_TRY(create_buffers(session, entry->outputs, false, &session->outputs));
  VM_TRY(vm_list_create(VM_REF, NULL, 0, &session->state));
  VM_TRY(vm_list_create(VM_I64, NULL, 0, &session->shape));
done:
  return status;
}

void shim_session_release(shim_session* session) {
  for (int i = 0; session->tensors && i < session->entry->tensor_count; ++i) shim_tensor_release(&session->tensors[i]);
  free(session->tensors);
  vm_ref_release(session->inputs);
  vm_ref_release(session->outputs);
  vm_ref_release(session->state);
  vm_ref_release(session->shape);
}

vm_status_t shim_session_resize(shim_session* session, shim_tensor* tensor, shim_ints shape) {
  if (shape.size < 0 || (shape.size && !shape.data)) {
    return vm_status_make(VM_INVALID_ARGUMENT, "ResizeInputTensor was given a NULL shape or a negative rank.");
  }
  if (shim_tensor_has_shape(tensor, shape)) return NULL;
  vm_status_t status = shim_tensor_set_shape(tensor, shape);
  if (!status) session->is_ready = false;
  return status;
}

// The inputs, then the variables: the order in which the module numbers their shapes.
static int resizable_count(const shim_session* session) {
  return session->entry->inputs.size + session->entry->variables.size;
}

static shim_tensor* resizable(const shim_session* session, int position) {
  shim_ints inputs = session->entry->inputs, variables = session->entry->variables;
  int index = position < inputs.size ? inputs.data[position] : variables.data[position - inputs.size];
  return shim_session_tensor(session, index);
}

// The tensor that shows this output's buffer, if one does.
static shim_tensor* output(const shim_session* session, int position) {
  shim_tensor* tensor = shim_session_tensor(session, session->entry->outputs.data[position]);
  return tensor->buffer == items(session->outputs)[position] ? tensor : NULL;
}

static vm_status_t select_variant(shim_session* session, const shim_variant* variant) {
  vm_status_t status = vm_list_resize(session->state, variant->state_slots.size);
  if (status) return status;
  for (int i = 0; i < variant->state_slots.size; ++i) {
    vm_ref_assign(&items(session->state)[i], items(session->shared_state)[variant->state_slots.data[i]]);
  }
  session->variant = variant;
  return NULL;
}

static bool was_not_compiled_for(vm_status_t status) { return vm_status_code(status) == VM_FAILED_PRECONDITION; }

static vm_status_t allocate_variant(shim_session* session, const shim_variant* variant) {
  vm_status_t status;
  VM_TRY(select_variant(session, variant));
  for (int position = 0; position < resizable_count(session); ++position) {
    shim_tensor* tensor = resizable(session, position);
    // The module gives an empty variable its initial contents.
    if (tensor->fields.is_variable) VM_TRY(hal_buffer_resize(NULL, tensor->buffer, 0));
    VM_TRY(shim_tensor_shape_to_list(tensor, session->shape));
    VM_TRY(variant->resize_input_shape(session->module, position, session->shape));
  }
  status = variant->allocate(session->module, session->inputs, session->outputs, session->state);
done:
  return status;
}

static vm_status_t allocate_any_variant(shim_session* session) {
  vm_status_t status = NULL;
  for (int i = 0; i < session->entry->variant_count; ++i) {
    vm_status_free(status);
    status = allocate_variant(session, &session->entry->variants[i]);
    if (!was_not_compiled_for(status)) return status;
  }
  char message[512];
  snprintf(message, sizeof message,
           "The exported model cannot serve these input shapes, so export it with those axes dynamic: %s",
           vm_status_message(status));
  vm_status_free(status);
  return vm_status_make(VM_FAILED_PRECONDITION, message);
}

static vm_status_t bind_output(shim_session* session, int position) {
  shim_tensor* tensor = output(session, position);
  if (!tensor) return NULL;
  vm_status_t status;
  VM_TRY(session->variant->query_output_shape(session->module, position, session->shape));
  VM_TRY(shim_tensor_shape_from_list(tensor, session->shape));
  shim_tensor_bind(tensor);
done:
  return status;
}

static void reset_variable_inputs(shim_session* session) {
  for (int position = 0; position < session->entry->inputs.size; ++position) {
    TfLiteTensor* input = &resizable(session, position)->fields;
    if (!input->is_variable || !input->data.data) continue;
    memset(input->data.data, resizable(session, position)->info->first_value, input->bytes);
  }
}

vm_status_t shim_session_allocate(shim_session* session) {
  if (session->is_ready) return NULL;
  // Buffers may move even if allocation then fails.
  for (int i = 0; i < session->entry->tensor_count; ++i) session->tensors[i].fields.data.data = NULL;
  vm_status_t status;
  VM_TRY(allocate_any_variant(session));
  for (int position = 0; position < session->entry->outputs.size; ++position) {
    bool is_dynamic = contains(session->variant->data_dependent, position);
    shim_tensor* tensor = output(session, position);
    if (tensor) tensor->fields.allocation_type = is_dynamic ? kTfLiteDynamic : kTfLiteArenaRw;
    if (!is_dynamic) VM_TRY(bind_output(session, position));
  }
  for (int position = 0; position < resizable_count(session); ++position) {
    shim_tensor_bind(resizable(session, position));
  }
  reset_variable_inputs(session);
  session->is_ready = true;
done:
  return status;
}

vm_status_t shim_session_invoke(shim_session* session) {
  if (!session->is_ready) return vm_status_make(VM_FAILED_PRECONDITION, "Invoke called on model that is not ready.");
  shim_ints dynamic = session->variant->data_dependent;
  for (int i = 0; i < dynamic.size; ++i) {
    shim_tensor* tensor = output(session, dynamic.data[i]);
    if (tensor) tensor->fields.data.data = NULL;
  }
  vm_ref_t* results = NULL;
  vm_status_t status;
  VM_TRY(session->variant->invoke(session->module, session->inputs, session->outputs, session->state, &results));
  for (int i = 0; i < dynamic.size; ++i) VM_TRY(bind_output(session, dynamic.data[i]));
done:
  vm_ref_release(results);
  return status;
}

vm_status_t shim_session_reset_variables(shim_session* session) {
  if (session->is_ready) reset_variable_inputs(session);
  return session->variant ? session->variant->reset_variables(session->module, session->state) : NULL;
}
