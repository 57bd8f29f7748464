"""Builds the C executor and the interpreter's fast path. Everything else about the package is in pyproject.toml."""

import numpy
from setuptools import Extension, setup

FAST_PATH = Extension(
    "tflite_shim.runtime._fast_path",
    sources=["tflite_shim/runtime/native/fast_path.c", "tflite_shim/runtime/native/lock.c"],
    depends=["tflite_shim/runtime/native/lock.h", "iree_core/hal/native/executor.h"],
    include_dirs=["iree_core/hal/native", numpy.get_include()],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-Wall", "-fvisibility=hidden"],
)

setup(cffi_modules=["iree_core/hal/native/build.py:builder"], ext_modules=[FAST_PATH])
