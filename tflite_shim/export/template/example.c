// Runs a model once on zeros and describes its tensors: ./example MODEL.tflite
#include <stdio.h>
#include <string.h>

#include "tensorflow/lite/c/c_api.h"

static void describe(const char* role, const TfLiteTensor* tensor) {
  enum { MAX_VALUES = 10 };
  printf("%s %s [", role, TfLiteTensorName(tensor));
  for (int axis = 0; axis < TfLiteTensorNumDims(tensor); ++axis) {
    printf("%s%d", axis ? ", " : "", TfLiteTensorDim(tensor, axis));
  }
  printf("], %zu bytes", TfLiteTensorByteSize(tensor));
  if (TfLiteTensorType(tensor) == kTfLiteFloat32) {
    const float* values = TfLiteTensorData(tensor);
    size_t count = TfLiteTensorByteSize(tensor) / sizeof(float);
    for (size_t i = 0; i < count && i < MAX_VALUES; ++i) printf("%s %g", i ? "" : ":", values[i]);
  }
  printf("\n");
}

static TfLiteStatus run(TfLiteInterpreter* interpreter) {
  if (TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return kTfLiteError;
  for (int i = 0; i < TfLiteInterpreterGetInputTensorCount(interpreter); ++i) {
    TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, i);
    memset(TfLiteTensorData(input), 0, TfLiteTensorByteSize(input));
    describe("input", input);
  }
  if (TfLiteInterpreterInvoke(interpreter) != kTfLiteOk) return kTfLiteError;
  for (int i = 0; i < TfLiteInterpreterGetOutputTensorCount(interpreter); ++i) {
    describe("output", TfLiteInterpreterGetOutputTensor(interpreter, i));
  }
  return kTfLiteOk;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL.tflite\n", argv[0]);
    return 2;
  }
  // The library prints the cause of any failure.
  TfLiteModel* model = TfLiteModelCreateFromFile(argv[1]);
  TfLiteInterpreter* interpreter = model ? TfLiteInterpreterCreate(model, NULL) : NULL;
  TfLiteStatus status = interpreter ? run(interpreter) : kTfLiteError;
  TfLiteInterpreterDelete(interpreter);
  TfLiteModelDelete(model);
  return status == kTfLiteOk ? 0 : 1;
}
