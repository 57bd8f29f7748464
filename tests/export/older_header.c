// A program as if compiled with TensorFlow Lite 2.14's header, whose XNNPACK options are smaller than today's.
#include "checks.h"

typedef struct {
  int32_t num_threads;
  uint32_t flags;
  void* weights_cache;
  bool handle_variable_ops;
} TfLiteXNNPackDelegateOptions;

TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault(void);
TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* options);
void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate);

int main(void) {
  TfLiteXNNPackDelegateOptions options = TfLiteXNNPackDelegateOptionsDefault();
  CHECK(options.num_threads == 0 && options.flags == 0 && !options.weights_cache);
  TfLiteDelegate* delegate = TfLiteXNNPackDelegateCreate(&options);
  CHECK(delegate);
  TfLiteXNNPackDelegateDelete(delegate);
  return 0;
}
