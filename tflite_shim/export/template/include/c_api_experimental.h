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

#ifdef __cplusplus
}
#endif

#endif
