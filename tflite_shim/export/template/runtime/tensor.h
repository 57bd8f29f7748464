// A public tensor and the buffer behind it.
#ifndef SHIM_TENSOR_H
#define SHIM_TENSOR_H

#include "description.h"

typedef struct {
  TfLiteTensor fields;
  const shim_tensor_info* info;
  TfLiteAffineQuantization affine;
  vm_ref_t* buffer;  // Borrowed from a list of the session, or from the interpreter's state.
} shim_tensor;

// `tensor` starts as zeros, and has to be released even if this fails.
vm_status_t shim_tensor_init(shim_tensor* tensor, const shim_tensor_info* info);
void shim_tensor_release(shim_tensor* tensor);

bool shim_tensor_has_shape(const shim_tensor* tensor, shim_ints shape);
// Leaves the tensor without data, or as it was if that fails.
vm_status_t shim_tensor_set_shape(shim_tensor* tensor, shim_ints shape);
// These two convert to and from a VM list of i64.
vm_status_t shim_tensor_shape_to_list(const shim_tensor* tensor, vm_ref_t* list);
vm_status_t shim_tensor_shape_from_list(shim_tensor* tensor, vm_ref_t* list);
// Points the tensor at the present memory of its buffer.
void shim_tensor_bind(shim_tensor* tensor);

#endif
