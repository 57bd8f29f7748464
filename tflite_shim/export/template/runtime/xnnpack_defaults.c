// The XNNPACK delegate's default options, for programs that were compiled with TensorFlow Lite's header.
//
// The caller provides the memory of the result, and the struct has grown from release to release. To fill today's
// would overrun the stack of an older program, so this fills only what all have had since it outgrew two registers.
#include "c_api_types.h"

typedef struct {
  uint64_t words[3];
} start_of_options;

TFL_CAPI_EXPORT start_of_options TfLiteXNNPackDelegateOptionsDefault(void) { return (start_of_options){{0}}; }
