// Where failures go.
#ifndef SHIM_ERRORS_H
#define SHIM_ERRORS_H

#include "c_api.h"
#include "vm.h"

typedef struct {
  TfLiteErrorReporter function;  // NULL for stderr.
  void* user_data;
} shim_reporter;

// Always returns kTfLiteError.
__attribute__((format(printf, 2, 3))) TfLiteStatus shim_report(const shim_reporter* reporter, const char* format, ...);

// Reports and frees `status` if it is a failure.
TfLiteStatus shim_conclude(const shim_reporter* reporter, vm_status_t status);

#endif
