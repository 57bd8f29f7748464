// Checks the rules of the C API on the digits model, whose path is the argument. It is silent if they hold.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "checks.h"
#include "tensorflow/lite/c/c_api_experimental.h"

// Where programs compiled against TensorFlow Lite's headers look.
_Static_assert(offsetof(TfLiteTensor, data) == 8 && offsetof(TfLiteTensor, dims) == 16, "layout");
_Static_assert(offsetof(TfLiteTensor, params) == 24 && offsetof(TfLiteTensor, bytes) == 40, "layout");
_Static_assert(offsetof(TfLiteTensor, name) == 56 && offsetof(TfLiteTensor, is_variable) == 77, "layout");
_Static_assert(offsetof(TfLiteTensor, quantization) == 80 && offsetof(TfLiteTensor, dims_signature) == 104, "layout");

enum { PIXELS = 64, DIGITS = 10, THREADS = 4 };

static TfLiteInterpreter* create(const TfLiteModel* model) {
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 2);
  TfLiteInterpreterOptionsSetErrorReporter(options, keep_error, error);
  TfLiteInterpreterOptions* copy = TfLiteInterpreterOptionsCopy(options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, copy);
  TfLiteInterpreterOptionsDelete(copy);
  CHECK(interpreter);
  return interpreter;
}

static TfLiteModel* models_match_by_content(const char* path) {
  static char content[1 << 20];
  FILE* file = fopen(path, "rb");
  size_t size = fread(content, 1, sizeof content, file);
  fclose(file);
  TfLiteModel* model = TfLiteModelCreate(content, size);
  CHECK(model);
  CHECK(!TfLiteModelCreateWithErrorReporter(content, size - 1, keep_error, error));
  CHECK(!TfLiteModelCreateWithErrorReporter(NULL, size, keep_error, error));
  content[size / 2] ^= 1;
  CHECK(!TfLiteModelCreateWithErrorReporter(content, size, keep_error, error) && strstr(error, "digits.tflite"));
  CHECK(!TfLiteModelCreateFromFileWithErrorReporter("absent", keep_error, error) && strstr(error, "Could not open"));
  CHECK(!TfLiteModelCreateFromFileWithErrorReporter(".", keep_error, error) && strstr(error, "not a regular file"));
  CHECK(!TfLiteInterpreterCreate(NULL, NULL));
  TfLiteModelDelete(NULL);
  TfLiteInterpreterDelete(NULL);
  return model;
}

static void tensors_are_described_before_allocation(const TfLiteModel* model) {
  TfLiteInterpreter* interpreter = create(model);
  CHECK(TfLiteInterpreterGetInputTensorCount(interpreter) == 1);
  CHECK(TfLiteInterpreterGetOutputTensorCount(interpreter) == 1);
  CHECK(TfLiteInterpreterGetVariableTensorCount(interpreter) == 0);
  CHECK(!TfLiteInterpreterGetInputTensor(interpreter, 1) && !TfLiteInterpreterGetOutputTensor(interpreter, -1));
  TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  CHECK(input == TfLiteInterpreterGetTensor(interpreter, TfLiteInterpreterInputTensorIndices(interpreter)[0]));
  CHECK(strcmp(TfLiteTensorName(input), "image") == 0 && TfLiteTensorType(input) == kTfLiteFloat32);
  CHECK(TfLiteTensorNumDims(input) == 4 && TfLiteTensorDim(input, 0) == 1 && input->dims_signature->data[0] == -1);
  CHECK(TfLiteTensorByteSize(input) == PIXELS * sizeof(float) && !TfLiteTensorData(input));
  CHECK(input->quantization.type == kTfLiteNoQuantization && input->params.scale == 0);
  float image[PIXELS] = {0};
  CHECK(TfLiteTensorCopyFromBuffer(input, image, sizeof image) == kTfLiteError);
  FAILS(TfLiteInterpreterInvoke(interpreter), "not ready");
  TfLiteInterpreterDelete(interpreter);
}

static void only_a_real_resize_needs_allocation(const TfLiteModel* model) {
  TfLiteInterpreter* interpreter = create(model);
  TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  const TfLiteTensor* output = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  OK(TfLiteInterpreterAllocateTensors(interpreter));
  float *pixels = input->data.f, *scores = output->data.f, image[PIXELS] = {0.5f};
  CHECK(TfLiteTensorCopyFromBuffer(input, image, sizeof image - 1) == kTfLiteError);
  CHECK(TfLiteTensorCopyToBuffer(output, image, sizeof image) == kTfLiteError);
  OK(TfLiteTensorCopyFromBuffer(input, image, sizeof image));
  OK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){1, 8, 8, 1}, 4));
  FAILS(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){-1, 8, 8, 1}, 4), "dimension of -1");
  FAILS(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){1 << 30, 1 << 30, 1 << 30}, 3), "overflowed");
  FAILS(TfLiteInterpreterResizeInputTensor(interpreter, 0, NULL, 4), "NULL shape");
  FAILS(TfLiteInterpreterResizeInputTensor(interpreter, 1, (int[]){1}, 1), "no input 1");
  OK(TfLiteInterpreterInvoke(interpreter));
  OK(TfLiteInterpreterAllocateTensors(interpreter));
  CHECK(input->data.f == pixels && output->data.f == scores && pixels[0] == 0.5f);

  OK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){3, 8, 8, 1}, 4));
  CHECK(input->bytes == 3 * sizeof image && !input->data.raw);
  FAILS(TfLiteInterpreterInvoke(interpreter), "not ready");
  OK(TfLiteInterpreterAllocateTensors(interpreter));
  CHECK(output == TfLiteInterpreterGetOutputTensor(interpreter, 0) && output->dims->data[0] == 3);
  CHECK(output->bytes == 3 * DIGITS * sizeof(float));
  TfLiteInterpreterDelete(interpreter);
}

static void signatures_share_the_interpreters_tensors(const TfLiteModel* model) {
  TfLiteInterpreter* interpreter = create(model);
  CHECK(TfLiteInterpreterGetSignatureCount(interpreter) == 1 && !TfLiteInterpreterGetSignatureKey(interpreter, 1));
  CHECK(strcmp(TfLiteInterpreterGetSignatureKey(interpreter, 0), "serving_default") == 0);
  CHECK(!TfLiteInterpreterGetSignatureRunner(interpreter, "absent"));
  TfLiteSignatureRunner* runner = TfLiteInterpreterGetSignatureRunner(interpreter, NULL);
  CHECK(TfLiteSignatureRunnerGetInputCount(runner) == 1 && !TfLiteSignatureRunnerGetInputName(runner, 1));
  CHECK(TfLiteSignatureRunnerGetInputTensor(runner, "image") == TfLiteInterpreterGetInputTensor(interpreter, 0));
  CHECK(!TfLiteSignatureRunnerGetOutputTensor(runner, "image") && strstr(error, "Output name image was not found"));
  FAILS(TfLiteSignatureRunnerResizeInputTensor(runner, "image", (int[]){1, 9, 8, 1}, 4), "dimension 1 of tensor");
  FAILS(TfLiteSignatureRunnerResizeInputTensor(runner, "image", (int[]){64}, 1), "4 dimensions, not 1");
  FAILS(TfLiteSignatureRunnerInvoke(runner), "not ready");
  TfLiteInterpreterDelete(interpreter);
  TfLiteSignatureRunnerDelete(runner);
}

typedef struct {
  const TfLiteModel* model;
  int seed;
  float scores[DIGITS];
} job;

static void* classify(void* argument) {
  job* work = argument;
  TfLiteInterpreter* interpreter = create(work->model);
  for (int batch = 1; batch < 100; batch += 7) {
    OK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){batch, 8, 8, 1}, 4));
    OK(TfLiteInterpreterAllocateTensors(interpreter));
    float* pixels = TfLiteTensorData(TfLiteInterpreterGetInputTensor(interpreter, 0));
    for (int i = 0; i < batch * PIXELS; ++i) pixels[i] = (float)(i * (work->seed + 1) % 7) / 7;
    OK(TfLiteInterpreterInvoke(interpreter));
  }
  memcpy(work->scores, TfLiteTensorData(TfLiteInterpreterGetOutputTensor(interpreter, 0)), sizeof work->scores);
  TfLiteInterpreterDelete(interpreter);
  return NULL;
}

static void interpreters_run_side_by_side(const TfLiteModel* model) {
  pthread_t threads[THREADS];
  job jobs[THREADS];
  for (int i = 0; i < THREADS; ++i) {
    jobs[i] = (job){.model = model, .seed = i};
    CHECK(pthread_create(&threads[i], NULL, classify, &jobs[i]) == 0);
  }
  for (int i = 0; i < THREADS; ++i) {
    job alone = {.model = model, .seed = i};
    classify(&alone);
    pthread_join(threads[i], NULL);
    CHECK(memcmp(alone.scores, jobs[i].scores, sizeof alone.scores) == 0);
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 2 && TfLiteVersion()[0] == '2' && TfLiteSchemaVersion() == 3);
  TfLiteModel* model = models_match_by_content(argv[1]);
  tensors_are_described_before_allocation(model);
  only_a_real_resize_needs_allocation(model);
  signatures_share_the_interpreters_tensors(model);
  interpreters_run_side_by_side(model);
  TfLiteModelDelete(model);
  return 0;
}
