#ifndef SHIM_DELEGATES_H
#define SHIM_DELEGATES_H

#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"

#define SHIM_ONLY_XNNPACK "this library runs compiled kernels on the CPU, and accepts only its own XNNPACK delegate."

#endif
