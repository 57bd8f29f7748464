// The interpreter's functions for the main subgraph.
#include "interpreter.h"

#include "c_api_experimental.h"
#include "delegates.h"
#include "model.h"
#include "options.h"

static vm_status_t init(TfLiteInterpreter* interpreter, int32_t num_threads) {
  const shim_model* model = interpreter->model;
  interpreter->hal.device = hal_device_create(hal_useful_thread_count(num_threads));
  interpreter->sessions = calloc((size_t)model->entry_count, sizeof *interpreter->sessions);
  if (!interpreter->hal.device || !interpreter->sessions) return vm_out_of_memory();
  vm_status_t status;
  VM_TRY(model->module->create((void* const[]){&interpreter->hal}, &interpreter->module));
  VM_TRY(vm_list_create(VM_REF, NULL, model->state_size, &interpreter->state));
  vm_ref_t** buffers = ((vm_list_t*)interpreter->state)->items;
  for (int i = 0; i < model->state_size; ++i) VM_TRY(hal_buffer_allocate(NULL, &buffers[i]));
  for (int i = 0; i < model->entry_count; ++i) {
    VM_TRY(shim_session_init(&interpreter->sessions[i], &model->entries[i], interpreter->module, interpreter->state));
  }
done:
  return status;
}

TfLiteInterpreter* TfLiteInterpreterCreate(const TfLiteModel* model, const TfLiteInterpreterOptions* optional_options) {
  if (!model) return NULL;
  const TfLiteInterpreterOptions* options = optional_options ? optional_options : &shim_default_options;
  if (shim_options_check(options) != kTfLiteOk) return NULL;
  TfLiteInterpreter* interpreter = malloc(sizeof *interpreter);
  if (interpreter) {
    *interpreter = (TfLiteInterpreter){model->description, options->reporter, .hal.kernels = model->kernels};
  }
  vm_status_t status = interpreter ? init(interpreter, shim_options_threads(options)) : vm_out_of_memory();
  if (shim_conclude(&options->reporter, status) == kTfLiteOk) return interpreter;
  TfLiteInterpreterDelete(interpreter);
  return NULL;
}

void TfLiteInterpreterDelete(TfLiteInterpreter* interpreter) {
  if (!interpreter) return;
  for (int i = 0; interpreter->sessions && i < interpreter->model->entry_count; ++i) {
    shim_session_release(&interpreter->sessions[i]);
  }
  free(interpreter->sessions);
  vm_ref_release(interpreter->state);
  interpreter->model->module->destroy(interpreter->module);
  if (interpreter->hal.device) hal_device_destroy(interpreter->hal.device);
  free(interpreter);
}

TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter* interpreter, TfLiteDelegate* delegate) {
  if (TfLiteXNNPackDelegateGetOptions(delegate)) return kTfLiteOk;
  shim_report(&interpreter->reporter, "This delegate is not supported: " SHIM_ONLY_XNNPACK);
  return kTfLiteDelegateError;
}

static shim_session* main_session(const TfLiteInterpreter* interpreter) { return &interpreter->sessions[0]; }
static const shim_entry* main_entry(const TfLiteInterpreter* interpreter) { return &interpreter->model->entries[0]; }

static int index_at(shim_ints indices, int32_t position) {
  return position >= 0 && position < indices.size ? indices.data[position] : -1;
}

int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter* interpreter) {
  return main_entry(interpreter)->inputs.size;
}

int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter* interpreter) {
  return main_entry(interpreter)->outputs.size;
}

int32_t TfLiteInterpreterGetVariableTensorCount(const TfLiteInterpreter* interpreter) {
  return main_entry(interpreter)->variables.size;
}

const int* TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter* interpreter) {
  return main_entry(interpreter)->inputs.data;
}

const int* TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter* interpreter) {
  return main_entry(interpreter)->outputs.data;
}

int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter* interpreter, int32_t input_index) {
  return index_at(main_entry(interpreter)->inputs, input_index);
}

int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter* interpreter, int32_t output_index) {
  return index_at(main_entry(interpreter)->outputs, output_index);
}

TfLiteTensor* TfLiteInterpreterGetTensor(const TfLiteInterpreter* interpreter, int index) {
  return shim_public(shim_session_tensor(main_session(interpreter), index));
}

TfLiteTensor* TfLiteInterpreterGetInputTensor(const TfLiteInterpreter* interpreter, int32_t input_index) {
  return TfLiteInterpreterGetTensor(interpreter, TfLiteInterpreterGetInputTensorIndex(interpreter, input_index));
}

const TfLiteTensor* TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter* interpreter, int32_t output_index) {
  return TfLiteInterpreterGetTensor(interpreter, TfLiteInterpreterGetOutputTensorIndex(interpreter, output_index));
}

TfLiteTensor* TfLiteInterpreterGetVariableTensor(const TfLiteInterpreter* interpreter, int32_t variable_index) {
  return TfLiteInterpreterGetTensor(interpreter, index_at(main_entry(interpreter)->variables, variable_index));
}

TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter* interpreter, int32_t input_index,
                                                const int* input_dims, int32_t input_dims_size) {
  shim_session* session = main_session(interpreter);
  shim_tensor* tensor = shim_session_tensor(session, index_at(session->entry->inputs, input_index));
  if (!tensor) return shim_report(&interpreter->reporter, "There is no input %d.", input_index);
  shim_ints shape = {input_dims_size, input_dims};
  return shim_conclude(&interpreter->reporter, shim_session_resize(session, tensor, shape));
}

TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter* interpreter) {
  return shim_conclude(&interpreter->reporter, shim_session_allocate(main_session(interpreter)));
}

TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter* interpreter) {
  return shim_conclude(&interpreter->reporter, shim_session_invoke(main_session(interpreter)));
}

TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter* interpreter) {
  vm_status_t status = NULL;
  for (int i = 0; !status && i < interpreter->model->entry_count; ++i) {
    status = shim_session_reset_variables(&interpreter->sessions[i]);
  }
  return shim_conclude(&interpreter->reporter, status);
}
