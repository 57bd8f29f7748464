#ifndef SHIM_INTERPRETER_H
#define SHIM_INTERPRETER_H

#include "errors.h"
#include "hal_module.h"
#include "session.h"

struct TfLiteInterpreter {
  const shim_model* model;
  shim_reporter reporter;
  hal_module_state hal;
  void* module;
  vm_ref_t* state;         // A buffer for each variable and flag, shared by all sessions.
  shim_session* sessions;  // One for each entry.
};

// The public part of a tensor, or NULL.
static inline TfLiteTensor* shim_public(shim_tensor* tensor) { return tensor ? &tensor->fields : NULL; }

#endif
