"""Builds the C executor and the interpreter's fast path. Everything else about the package is in pyproject.toml."""

import compileall

import numpy
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

FAST_PATH = Extension(
    "tflite_shim.runtime._fast_path",
    sources=["tflite_shim/runtime/native/fast_path.c", "tflite_shim/runtime/native/lock.c"],
    depends=["tflite_shim/runtime/native/lock.h", "iree_core/hal/native/executor.h"],
    include_dirs=["iree_core/hal/native", numpy.get_include()],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-Wall", "-fvisibility=hidden"],
)


class BuildPython(build_py):
    """Byte-compiles an editable install as pip does a normal one. Where Python may not, each start would be slow."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            for package in ("tflite_shim", "iree_core"):
                compileall.compile_dir(package, quiet=1)


setup(
    cffi_modules=["iree_core/hal/native/build.py:builder"],
    ext_modules=[FAST_PATH],
    cmdclass={"build_py": BuildPython},
)
