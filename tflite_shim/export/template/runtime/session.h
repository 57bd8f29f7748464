// One subgraph as its caller sees it: shapes, buffers, and whether it is ready to run.
#ifndef SHIM_SESSION_H
#define SHIM_SESSION_H

#include "tensor.h"

typedef struct {
  const shim_entry* entry;
  void* module;            // The interpreter's, as is `shared_state`.
  vm_ref_t* shared_state;  // A list of buffers.
  shim_tensor* tensors;
  vm_ref_t *inputs, *outputs, *state;  // The lists of buffers that the module takes.
  vm_ref_t* shape;                     // A list through which shapes pass.
  const shim_variant* variant;         // The one that `state` was filled for.
  bool is_ready;
} shim_session;

// `session` starts as zeros, and has to be released even if this fails.
vm_status_t shim_session_init(shim_session* session, const shim_entry* entry, void* module, vm_ref_t* shared_state);
void shim_session_release(shim_session* session);

// By its index in the file, or NULL.
shim_tensor* shim_session_tensor(const shim_session* session, int index);

vm_status_t shim_session_resize(shim_session* session, shim_tensor* tensor, shim_ints shape);
vm_status_t shim_session_allocate(shim_session* session);
vm_status_t shim_session_invoke(shim_session* session);
vm_status_t shim_session_reset_variables(shim_session* session);

#endif
