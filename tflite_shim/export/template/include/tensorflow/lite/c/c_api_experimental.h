// The functions that TensorFlow Lite declares in its header of this name, as far as this library has them.
#ifndef TFLITE_SHIM_C_API_EXPERIMENTAL_H
#define TFLITE_SHIM_C_API_EXPERIMENTAL_H

#include "c_api.h"
#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

// Restores the initial state: variable tensors and resource variables.
TFL_CAPI_EXPORT TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter* interpreter);
TFL_CAPI_EXPORT int32_t TfLiteInterpreterGetVariableTensorCount(const TfLiteInterpreter* interpreter);
TFL_CAPI_EXPORT TfLiteTensor* TfLiteInterpreterGetVariableTensor(const TfLiteInterpreter* interpreter,
                                                                 int32_t variable_index);

// The tensor's index in the file, or -1.
TFL_CAPI_EXPORT int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter* interpreter, int32_t input_index);
TFL_CAPI_EXPORT int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter* interpreter,
                                                              int32_t output_index);

// Accepts an XNNPACK delegate, though the interpreter keeps its number of threads. Any other gives
// kTfLiteDelegateError, and the interpreter stays usable.
TFL_CAPI_EXPORT TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter* interpreter,
                                                                      TfLiteDelegate* delegate);
// NNAPI is a delegate too, so enabling it makes TfLiteInterpreterCreate fail.
TFL_CAPI_EXPORT void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions* options, bool enable);
// Has no effect, since no delegate ever runs.
TFL_CAPI_EXPORT void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions* options, bool enable);

// A compiled operator cannot be replaced, so this makes TfLiteInterpreterCreate fail.
TFL_CAPI_EXPORT void TfLiteInterpreterOptionsAddBuiltinOp(TfLiteInterpreterOptions* options, TfLiteBuiltinOperator op,
                                                          const TfLiteRegistration* registration, int32_t min_version,
                                                          int32_t max_version);
// Has no effect: a model is exported only if all its operators, custom ones included, are compiled.
TFL_CAPI_EXPORT void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions* options, const char* name,
                                                         const TfLiteRegistration* registration, int32_t min_version,
                                                         int32_t max_version);

#ifdef __cplusplus
}
#endif

#endif
