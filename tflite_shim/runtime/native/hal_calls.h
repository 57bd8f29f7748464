// Runs the HAL's command buffers without Python in between.
#ifndef SHIM_HAL_CALLS_H
#define SHIM_HAL_CALLS_H

#include "stable_abi.h"

#include <stdbool.h>

#include "executor.h"

// `owner` is the CommandBuffer that keeps `commands` and its memory alive. Returns false with an exception set.
bool replay_commands(PyObject* owner, hal_commands* commands);

// Functions of the module, which _fast_path.pyi describes.
PyObject* use_executor(PyObject* module, PyObject* arguments);
PyObject* quick_execute(PyObject* module, PyObject* general);

#endif
