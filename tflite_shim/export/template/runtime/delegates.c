// The XNNPACK delegate, which is a number of threads, and the refusal of external ones.
#include "delegates.h"

#include <pthread.h>

#include "errors.h"
#include "tensorflow/lite/delegates/external/external_delegate.h"

typedef struct xnnpack_delegate {
  TfLiteDelegate fields;
  TfLiteXNNPackDelegateOptions options;
  struct xnnpack_delegate* next;
} xnnpack_delegate;

// Ours are known by their addresses, since another library's delegate may have any layout.
static xnnpack_delegate* living;
static pthread_mutex_t living_lock = PTHREAD_MUTEX_INITIALIZER;

// The link that points to `delegate`, or else the one that ends the list.
static xnnpack_delegate** find_link(const TfLiteDelegate* delegate) {
  xnnpack_delegate** link = &living;
  while (*link && &(*link)->fields != delegate) link = &(*link)->next;
  return link;
}

TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* options) {
  xnnpack_delegate* delegate = malloc(sizeof *delegate);
  if (!delegate) return NULL;
  *delegate = (xnnpack_delegate){.options = TfLiteXNNPackDelegateOptionsDefault()};
  // Only this field has the same place in every release of TensorFlow Lite.
  if (options) delegate->options.num_threads = options->num_threads;
  pthread_mutex_lock(&living_lock);
  delegate->next = living;
  living = delegate;
  pthread_mutex_unlock(&living_lock);
  return &delegate->fields;
}

void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate) {
  pthread_mutex_lock(&living_lock);
  xnnpack_delegate** link = find_link(delegate);
  xnnpack_delegate* found = *link;
  if (found) *link = found->next;
  pthread_mutex_unlock(&living_lock);
  free(found);
}

const TfLiteXNNPackDelegateOptions* TfLiteXNNPackDelegateGetOptions(TfLiteDelegate* delegate) {
  pthread_mutex_lock(&living_lock);
  const xnnpack_delegate* found = *find_link(delegate);
  pthread_mutex_unlock(&living_lock);
  return found ? &found->options : NULL;
}

TfLiteStatus TfLiteExternalDelegateOptionsInsert(TfLiteExternalDelegateOptions* options, const char* key,
                                                 const char* value) {
  if (options->count < 0 || options->count >= kExternalDelegateMaxOptions) return kTfLiteError;
  options->keys[options->count] = key;
  options->values[options->count++] = value;
  return kTfLiteOk;
}

TfLiteExternalDelegateOptions TfLiteExternalDelegateOptionsDefault(const char* lib_path) {
  return (TfLiteExternalDelegateOptions){.lib_path = lib_path, .insert = TfLiteExternalDelegateOptionsInsert};
}

TfLiteDelegate* TfLiteExternalDelegateCreate(const TfLiteExternalDelegateOptions* options) {
  const char* path = options && options->lib_path ? options->lib_path : "";
  shim_report(&(shim_reporter){NULL, NULL}, "The delegate '%s' is not supported: " SHIM_ONLY_XNNPACK, path);
  return NULL;
}

void TfLiteExternalDelegateDelete(TfLiteDelegate* delegate) {}
