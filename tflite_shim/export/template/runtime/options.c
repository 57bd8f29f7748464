// What a client asks of an interpreter before creating it.
#include "options.h"

#include "c_api_experimental.h"
#include "delegates.h"

const TfLiteInterpreterOptions shim_default_options = {.num_threads = 1};

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions* from) {
  TfLiteInterpreterOptions* options = malloc(sizeof *options);
  if (options) *options = *from;
  return options;
}

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCreate(void) {
  return TfLiteInterpreterOptionsCopy(&shim_default_options);
}

void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions* options) { free(options); }

void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions* options, int32_t num_threads) {
  options->num_threads = num_threads;
}

void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions* options, TfLiteErrorReporter reporter,
                                              void* user_data) {
  options->reporter = (shim_reporter){reporter, user_data};
}

void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions* options, TfLiteDelegate* delegate) {
  const TfLiteXNNPackDelegateOptions* xnnpack = TfLiteXNNPackDelegateGetOptions(delegate);
  if (!xnnpack) {
    options->has_other_delegate = true;
  } else if (options->xnnpack_threads < 1) {  // In TensorFlow Lite, the first delegate takes the operators.
    options->xnnpack_threads = xnnpack->num_threads;
  }
}

void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions* options, bool enable) {
  options->uses_nnapi = enable;
}

void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions* options, bool enable) {}

void TfLiteInterpreterOptionsAddBuiltinOp(TfLiteInterpreterOptions* options, TfLiteBuiltinOperator op,
                                          const TfLiteRegistration* registration, int32_t min_version,
                                          int32_t max_version) {
  options->replaces_builtin = true;
}

void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions* options, const char* name,
                                         const TfLiteRegistration* registration, int32_t min_version,
                                         int32_t max_version) {}

TfLiteStatus shim_options_check(const TfLiteInterpreterOptions* options) {
  const shim_reporter* reporter = &options->reporter;
  if (options->has_other_delegate) return shim_report(reporter, "This delegate is not supported: " SHIM_ONLY_XNNPACK);
  if (options->uses_nnapi) return shim_report(reporter, "The NNAPI delegate is not supported: " SHIM_ONLY_XNNPACK);
  if (options->replaces_builtin) {
    return shim_report(reporter, "Replacing a built-in operator is not supported: the model is already compiled.");
  }
  return kTfLiteOk;
}

int32_t shim_options_threads(const TfLiteInterpreterOptions* options) {
  return options->xnnpack_threads >= 1 ? options->xnnpack_threads : options->num_threads;
}
