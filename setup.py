"""Builds the C executor and the interpreter's fast path. Everything else about the package is in pyproject.toml."""

import compileall
import os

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
EXEC_HOOK = "tflite_shim/commands/launch/tflite_shim_exec.pth"


class BuildPython(build_py):
    def run(self) -> None:
        super().run()
        # Python reads a .pth file only at the top of site-packages, where no setting of setuptools puts one.
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file(EXEC_HOOK, os.path.join(top, os.path.basename(EXEC_HOOK)))
        if self.editable_mode:  # As pip does for a normal install. Where Python may not, each start would be slow.
            for package in ("tflite_shim", "iree_core"):
                compileall.compile_dir(package, quiet=1)


setup(
    cffi_modules=["iree_core/hal/native/build.py:builder"],
    ext_modules=[FAST_PATH],
    cmdclass={"build_py": BuildPython},
)
