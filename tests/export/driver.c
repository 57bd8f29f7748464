// A client of the C API that takes one command a line, and answers each with a line that starts "ok" or "error".
#include <stdio.h>
#include <string.h>

#include "tensorflow/lite/c/c_api_experimental.h"

enum { MAX_TEXT = 1024, MAX_RANK = 16 };

static char last_error[MAX_TEXT];
static TfLiteInterpreter* interpreter;
static TfLiteSignatureRunner* runner;  // If set, commands go through it, and inputs and outputs are its own.

static void keep_error(void* user_data, const char* format, va_list args) {
  vsnprintf(user_data, MAX_TEXT, format, args);
}

static int read_int(void) {
  int value;
  if (scanf("%d", &value) != 1) abort();
  return value;
}

static const char* read_rest_of_line(void) {
  static char text[MAX_TEXT];
  if (scanf(" %1023[^\n]", text) != 1) abort();
  return text;
}

static void close_model(void) {
  TfLiteSignatureRunnerDelete(runner);
  TfLiteInterpreterDelete(interpreter);
  runner = NULL;
  interpreter = NULL;
}

static TfLiteStatus open_model(void) {
  close_model();
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, read_int());
  TfLiteInterpreterOptionsSetErrorReporter(options, keep_error, last_error);
  TfLiteModel* model = TfLiteModelCreateFromFileWithErrorReporter(read_rest_of_line(), keep_error, last_error);
  interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteModelDelete(model);
  TfLiteInterpreterOptionsDelete(options);
  return interpreter ? kTfLiteOk : kTfLiteError;
}

static TfLiteStatus select_signature(void) {
  TfLiteSignatureRunnerDelete(runner);
  runner = TfLiteInterpreterGetSignatureRunner(interpreter, read_rest_of_line());
  return runner ? kTfLiteOk : kTfLiteError;
}

static TfLiteStatus resize(void) {
  int position = read_int(), rank = read_int(), dims[MAX_RANK];
  for (int axis = 0; axis < rank; ++axis) dims[axis] = read_int();
  if (!runner) return TfLiteInterpreterResizeInputTensor(interpreter, position, dims, rank);
  const char* name = TfLiteSignatureRunnerGetInputName(runner, position);
  return TfLiteSignatureRunnerResizeInputTensor(runner, name, dims, rank);
}

static TfLiteStatus allocate(void) {
  return runner ? TfLiteSignatureRunnerAllocateTensors(runner) : TfLiteInterpreterAllocateTensors(interpreter);
}

// The bytes follow the line.
static TfLiteStatus set_input(void) {
  int position = read_int();
  size_t size = (size_t)read_int();
  void* bytes = malloc(size + 1);
  if (getchar() != '\n' || fread(bytes, 1, size, stdin) != size) abort();
  TfLiteTensor* tensor =
      runner ? TfLiteSignatureRunnerGetInputTensor(runner, TfLiteSignatureRunnerGetInputName(runner, position))
             : TfLiteInterpreterGetInputTensor(interpreter, position);
  TfLiteStatus status = TfLiteTensorCopyFromBuffer(tensor, bytes, size);
  free(bytes);
  return status;
}

static TfLiteStatus invoke(void) {
  return runner ? TfLiteSignatureRunnerInvoke(runner) : TfLiteInterpreterInvoke(interpreter);
}

static TfLiteStatus reset(void) { return TfLiteInterpreterResetVariableTensors(interpreter); }

// Before its answer, writes for each output a line with its type, scale, zero point and shape, and then its bytes.
static TfLiteStatus get_outputs(void) {
  int count =
      runner ? (int)TfLiteSignatureRunnerGetOutputCount(runner) : TfLiteInterpreterGetOutputTensorCount(interpreter);
  for (int i = 0; i < count; ++i) {
    const TfLiteTensor* tensor =
        runner ? TfLiteSignatureRunnerGetOutputTensor(runner, TfLiteSignatureRunnerGetOutputName(runner, i))
               : TfLiteInterpreterGetOutputTensor(interpreter, i);
    if (!TfLiteTensorData(tensor)) return kTfLiteError;
    TfLiteQuantizationParams params = TfLiteTensorQuantizationParams(tensor);
    printf("tensor %s %a %d", TfLiteTypeGetName(TfLiteTensorType(tensor)), params.scale, params.zero_point);
    for (int axis = 0; axis < TfLiteTensorNumDims(tensor); ++axis) printf(" %d", TfLiteTensorDim(tensor, axis));
    printf("\n");
    fwrite(TfLiteTensorData(tensor), 1, TfLiteTensorByteSize(tensor), stdout);
  }
  return kTfLiteOk;
}

static TfLiteStatus perform(const char* name) {
  static const struct {
    const char* name;
    TfLiteStatus (*function)(void);
  } commands[] = {
      {"open", open_model}, {"signature", select_signature},
      {"resize", resize},   {"allocate", allocate},
      {"set", set_input},   {"get", get_outputs},
      {"invoke", invoke},   {"reset", reset},
  };
  for (size_t i = 0; i < sizeof commands / sizeof *commands; ++i) {
    if (strcmp(commands[i].name, name) == 0) return commands[i].function();
  }
  abort();
}

int main(void) {
  char name[16];
  while (scanf("%15s", name) == 1) {
    last_error[0] = '\0';
    TfLiteStatus status = perform(name);
    printf("%s %s\n", status == kTfLiteOk ? "ok" : "error", last_error);
    fflush(stdout);
  }
  close_model();
  return 0;
}
