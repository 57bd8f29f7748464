// Calls a subgraph by the names in a signature.
#include <string.h>

#include "interpreter.h"

struct TfLiteSignatureRunner {
  const shim_signature* signature;
  shim_session* session;
  const shim_reporter* reporter;
};

int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter* interpreter) {
  return interpreter->model->signature_count;
}

const char* TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter* interpreter, int32_t signature_index) {
  const shim_model* model = interpreter->model;
  return signature_index >= 0 && signature_index < model->signature_count ? model->signatures[signature_index].key
                                                                          : NULL;
}

static const shim_signature* find_signature(const shim_model* model, const char* key) {
  if (!key) return model->default_signature;
  for (int i = 0; i < model->signature_count; ++i) {
    if (strcmp(model->signatures[i].key, key) == 0) return &model->signatures[i];
  }
  return NULL;
}

TfLiteSignatureRunner* TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter* interpreter,
                                                           const char* signature_key) {
  const shim_signature* signature = find_signature(interpreter->model, signature_key);
  TfLiteSignatureRunner* runner = signature ? malloc(sizeof *runner) : NULL;
  if (!runner) return NULL;
  *runner = (TfLiteSignatureRunner){signature, &interpreter->sessions[signature->entry], &interpreter->reporter};
  return runner;
}

void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner* runner) { free(runner); }

size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner* runner) {
  return (size_t)runner->signature->inputs.indices.size;
}

size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner* runner) {
  return (size_t)runner->signature->outputs.indices.size;
}

static const char* name_at(const shim_named_tensors* side, int32_t position) {
  return position >= 0 && position < side->indices.size ? side->names[position] : NULL;
}

const char* TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner* runner, int32_t input_index) {
  return name_at(&runner->signature->inputs, input_index);
}

const char* TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner* runner, int32_t output_index) {
  return name_at(&runner->signature->outputs, output_index);
}

static shim_tensor* find_tensor(const TfLiteSignatureRunner* runner, const shim_named_tensors* side, const char* name) {
  for (int i = 0; name && i < side->indices.size; ++i) {
    if (strcmp(side->names[i], name) == 0) return shim_session_tensor(runner->session, side->indices.data[i]);
  }
  const char* role = side == &runner->signature->inputs ? "Input" : "Output";
  shim_report(runner->reporter, "%s name %s was not found", role, name ? name : "NULL");
  return NULL;
}

TfLiteTensor* TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner* runner, const char* input_name) {
  return shim_public(find_tensor(runner, &runner->signature->inputs, input_name));
}

const TfLiteTensor* TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner* runner, const char* output_name) {
  return shim_public(find_tensor(runner, &runner->signature->outputs, output_name));
}

static vm_status_t check_strictly(const shim_tensor* tensor, shim_ints shape) {
  const shim_tensor_info* info = tensor->info;
  shim_ints allowed = info->shape_signature.size ? info->shape_signature : info->shape;
  if (shape.size != allowed.size) {
    const int64_t values[] = {info->index, allowed.size, shape.size};
    return vm_fail(VM_INVALID_ARGUMENT, "Tensor {} has {} dimensions, not {}.", values);
  }
  for (int axis = 0; shape.data && axis < shape.size; ++axis) {
    if (allowed.data[axis] == -1 || allowed.data[axis] == shape.data[axis]) continue;
    const int64_t values[] = {axis, info->index, allowed.data[axis], shape.data[axis]};
    return vm_fail(VM_INVALID_ARGUMENT,
                   "Attempting to resize dimension {} of tensor {} with value {} to {}. "
                   "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1.",
                   values);
  }
  return NULL;
}

TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner* runner, const char* input_name,
                                                    const int* input_dims, int32_t input_dims_size) {
  shim_tensor* tensor = find_tensor(runner, &runner->signature->inputs, input_name);
  if (!tensor) return kTfLiteError;
  shim_ints shape = {input_dims_size, input_dims};
  vm_status_t status = check_strictly(tensor, shape);
  return shim_conclude(runner->reporter, status ? status : shim_session_resize(runner->session, tensor, shape));
}

TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner* runner) {
  return shim_conclude(runner->reporter, shim_session_allocate(runner->session));
}

TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner* runner) {
  return shim_conclude(runner->reporter, shim_session_invoke(runner->session));
}
