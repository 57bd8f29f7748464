"""Builds the C executor and the interpreter's fast path. Everything else about the package is in pyproject.toml."""

import compileall
import glob
import os
import subprocess
import sys

if sys.version_info < (3, 10):  # noqa: UP036  An installer that only reads of this limit would turn to the real TFLite.
    sys.exit("tflite-shim needs Python 3.10 or newer.")

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

FAST_PATH = Extension(
    "tflite_shim.runtime._fast_path",
    sources=sorted(glob.glob("tflite_shim/runtime/native/*.c")),
    depends=[*glob.glob("tflite_shim/runtime/native/*.h"), "iree_core/hal/native/executor.h"],
    include_dirs=["iree_core/hal/native", numpy.get_include()],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-Wall", "-fvisibility=hidden"],
)
EXEC_HOOK = "tflite_shim/commands/launch/tflite_shim_exec.pth"
STABLE_ABI = ("Py_LIMITED_API", "0x030A0000")

# Zig's compiler builds the wheels, for which tools/build_wheels.py sets these. It also builds on Windows itself, since
# Microsoft's cannot call kernels, which have the calling convention of Linux.
ZIG_TARGET = os.environ.get("TFLITE_SHIM_ZIG_TARGET", "x86_64-windows-gnu" if sys.platform == "win32" else "")
TARGET_PYTHON = os.environ.get("TFLITE_SHIM_TARGET_PYTHON", sys.base_prefix)  # Has include/, and libs/ for Windows.


class BuildPython(build_py):
    def run(self) -> None:
        super().run()
        # Python reads a .pth file only at the top of site-packages, where no setting of setuptools puts one.
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file(EXEC_HOOK, os.path.join(top, os.path.basename(EXEC_HOOK)))
        if self.editable_mode:  # As pip does for a normal install. Where Python may not, each start would be slow.
            for package in ("tflite_shim", "iree_core"):
                compileall.compile_dir(package, quiet=1)


class BuildExtensions(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if not ZIG_TARGET:
            return super().get_ext_filename(fullname)
        return os.path.join(*fullname.split(".")) + (".pyd" if "windows" in ZIG_TARGET else ".abi3.so")

    def build_extension(self, extension: Extension) -> None:
        extension.define_macros.append(STABLE_ABI)
        if ZIG_TARGET:
            self.build_with_zig(extension)
        else:
            super().build_extension(extension)

    def build_with_zig(self, extension: Extension) -> None:
        output = self.get_ext_fullpath(extension.name)
        for folder in (os.path.dirname(output), self.build_temp):
            self.mkpath(folder)
        command = [sys.executable, "-m", "ziglang", "cc", "-target", ZIG_TARGET, "-shared", "-s", "-o", output]
        command += [f"-I{folder}" for folder in (os.path.join(TARGET_PYTHON, "include"), *extension.include_dirs)]
        command += [f"-D{name}={value}" for name, value in extension.define_macros]
        command += ["-DNDEBUG", "-fno-strict-overflow", *extension.extra_compile_args, *extension.sources]
        if "windows" in ZIG_TARGET:
            unwanted = os.path.join(self.build_temp, "exports.lib")
            command += [
                "-DMS_WIN64",
                os.path.join(TARGET_PYTHON, "libs", "python3.lib"),
                f"-Wl,--out-implib,{unwanted}",
            ]
        elif "macos" in ZIG_TARGET:
            command += ["-undefined", "dynamic_lookup"]
        subprocess.run(command, check=True)


setup(
    cffi_modules=["iree_core/hal/native/build.py:builder"],
    ext_modules=[FAST_PATH],
    cmdclass={"build_py": BuildPython, "build_ext": BuildExtensions},
)
