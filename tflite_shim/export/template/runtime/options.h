#ifndef SHIM_OPTIONS_H
#define SHIM_OPTIONS_H

#include "errors.h"

struct TfLiteInterpreterOptions {
  int32_t num_threads;
  int32_t xnnpack_threads;  // 0 unless a delegate has set it.
  shim_reporter reporter;
  bool has_other_delegate, uses_nnapi, replaces_builtin;
};

extern const TfLiteInterpreterOptions shim_default_options;

// Reports what the options ask for that cannot be done. Their setters have no way to fail.
TfLiteStatus shim_options_check(const TfLiteInterpreterOptions* options);
int32_t shim_options_threads(const TfLiteInterpreterOptions* options);

#endif
