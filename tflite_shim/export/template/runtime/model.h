#ifndef SHIM_MODEL_H
#define SHIM_MODEL_H

#include "c_api.h"
#include "description.h"

struct TfLiteModel {
  const shim_model* description;
  const hal_library_v0* kernels;
};

#endif
