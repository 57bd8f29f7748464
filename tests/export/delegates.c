// Checks delegates and the other calls that language bindings make, on the digits model, whose path is the argument.
// It prints the number of threads that each choice of options ran on.
#include <dirent.h>
#include <string.h>

#include "checks.h"
#include "tensorflow/lite/c/c_api_experimental.h"
#include "tensorflow/lite/delegates/external/external_delegate.h"
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"

// Where programs compiled against TensorFlow Lite's headers look.
_Static_assert(offsetof(TfLiteRegistration, custom_name) == 48 && sizeof(TfLiteRegistration) == 88, "layout");
_Static_assert(offsetof(TfLiteContext, GetNodeAndRegistration) == 56 && sizeof(TfLiteDelegate) == 56, "layout");

enum { BATCH_FOR_TWO_THREADS = 2000 };

static const TfLiteModel* model;

static TfLiteInterpreterOptions* new_options(void) {
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetErrorReporter(options, keep_error, error);
  return options;
}

static TfLiteInterpreter* create(TfLiteInterpreterOptions* options) {
  error[0] = '\0';
  TfLiteInterpreterOptions* copy = TfLiteInterpreterOptionsCopy(options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, copy);
  TfLiteInterpreterOptionsDelete(copy);
  return interpreter;
}

static void run(TfLiteInterpreter* interpreter) {
  CHECK(interpreter);
  OK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){BATCH_FOR_TWO_THREADS, 8, 8, 1}, 4));
  OK(TfLiteInterpreterAllocateTensors(interpreter));
  OK(TfLiteInterpreterInvoke(interpreter));
}

static int count_threads(void) {
  int count = 0;
  DIR* tasks = opendir("/proc/self/task");
  for (struct dirent* task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

// The caller deletes the interpreter once all are counted, since a thread that has ended can linger in /proc.
static TfLiteInterpreter* print_threads(int in_options, int in_delegate) {
  TfLiteXNNPackDelegateOptions settings = TfLiteXNNPackDelegateOptionsDefault();
  settings.num_threads = in_delegate;
  settings.flags |= TFLITE_XNNPACK_DELEGATE_FLAG_QS8;
  TfLiteDelegate *delegate = TfLiteXNNPackDelegateCreate(&settings), *unused = TfLiteXNNPackDelegateCreate(NULL);
  CHECK(TfLiteXNNPackDelegateGetOptions(delegate)->num_threads == in_delegate);
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddDelegate(options, delegate);
  TfLiteInterpreterOptionsSetNumThreads(options, in_options);
  TfLiteXNNPackDelegateDelete(delegate);
  TfLiteXNNPackDelegateDelete(unused);
  int others = count_threads() - 1;
  TfLiteInterpreter* interpreter = create(options);
  run(interpreter);
  printf("%d ", count_threads() - others);
  return interpreter;
}

static void other_delegates_are_refused(void) {
  char too_small_to_read;
  TfLiteDelegate own = {0};
  TfLiteDelegate* others[] = {&own, (TfLiteDelegate*)&too_small_to_read, NULL};
  for (size_t i = 0; i < sizeof others / sizeof *others; ++i) {
    TfLiteInterpreterOptions* options = new_options();
    TfLiteInterpreterOptionsAddDelegate(options, others[i]);
    CHECK(!create(options) && strstr(error, "delegate is not supported"));
  }
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsSetUseNNAPI(options, true);
  CHECK(!create(options) && strstr(error, "NNAPI"));

  TfLiteExternalDelegateOptions external = TfLiteExternalDelegateOptionsDefault("libedgetpu.so.1");
  for (int i = 0; i < kExternalDelegateMaxOptions; ++i) OK(external.insert(&external, "device", "usb"));
  CHECK(TfLiteExternalDelegateOptionsInsert(&external, "device", "usb") == kTfLiteError);
  CHECK(!TfLiteExternalDelegateCreate(&external));
}

static void a_refusal_after_creation_leaves_the_interpreter_usable(void) {
  TfLiteInterpreter* interpreter = create(new_options());
  TfLiteDelegate own = {0}, *xnnpack = TfLiteXNNPackDelegateCreate(NULL);
  OK(TfLiteInterpreterModifyGraphWithDelegate(interpreter, xnnpack));
  CHECK(TfLiteInterpreterModifyGraphWithDelegate(interpreter, &own) == kTfLiteDelegateError && error[0]);
  run(interpreter);
  TfLiteInterpreterDelete(interpreter);
  TfLiteXNNPackDelegateDelete(xnnpack);
  TfLiteXNNPackDelegateDelete(NULL);
}

static void only_a_replaced_operator_is_refused(void) {
  const TfLiteRegistration registration = {0};
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddCustomOp(options, "Unused", &registration, 1, 1);
  TfLiteInterpreterOptionsSetUseNNAPI(options, false);
  TfLiteInterpreter* interpreter = create(options);
  run(interpreter);
  TfLiteInterpreterDelete(interpreter);
  options = new_options();
  TfLiteInterpreterOptionsAddBuiltinOp(options, 3, &registration, 1, 1);
  CHECK(!create(options) && strstr(error, "built-in operator"));
}

int main(int argc, char** argv) {
  TfLiteModel* digits = TfLiteModelCreateFromFile(argv[1]);
  model = digits;
  TfLiteInterpreter* counted[3];
  counted[0] = print_threads(1, 2);
  counted[1] = print_threads(2, 1);
  counted[2] = print_threads(2, 0);
  for (size_t i = 0; i < sizeof counted / sizeof *counted; ++i) TfLiteInterpreterDelete(counted[i]);
  other_delegates_are_refused();
  a_refusal_after_creation_leaves_the_interpreter_usable();
  only_a_replaced_operator_is_refused();
  TfLiteModelDelete(digits);
  return 0;
}
