#include "errors.h"

#include <stdio.h>

TfLiteStatus shim_report(const shim_reporter* reporter, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (reporter->function) {
    reporter->function(reporter->user_data, format, arguments);
  } else {
    fputs("ERROR: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
  }
  va_end(arguments);
  return kTfLiteError;
}

TfLiteStatus shim_conclude(const shim_reporter* reporter, vm_status_t status) {
  if (!status) return kTfLiteOk;
  shim_report(reporter, "%s", vm_status_message(status));
  vm_status_free(status);
  return kTfLiteError;
}
