"""Runs code from the kernel builder on its own, with each array ending at an inaccessible page."""

import ctypes
import functools
import io
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iree_core.compiler.backend.kernel_compiler import KernelCompiler
from iree_core.compiler.backend.linker import link
from iree_core.compiler.backend.llvm import compile_ir, kernel_symbol
from iree_core.compiler.machine.target import Target
from iree_core.hal._native import ffi, lib
from iree_core.hal.loader import LoadedImage
from tests.support.systems import WINDOWS

ALL_TARGETS = [
    Target.named(name)
    for name in (
        "x86-64-v2",
        "x86-64-v3",
        "x86-64-v4",
        "x86-64-v4+avx512vbmi+avx512vnni",
        "aarch64",
        "aarch64+dotprod",
        "aarch64+dotprod+i8mm",
    )
]
NATIVE_TARGETS = [target for target in ALL_TARGETS if target.features <= Target.named("host").features]
EMULATED_CPUS = {
    "aarch64": "cortex-a53",
    "aarch64+dotprod": "neoverse-n1",
    "aarch64+dotprod+i8mm": "max",
    "aarch64+dotprod+fullfp16": "neoverse-n1",
}
CAN_EMULATE = Target.named("host").is_x86 and all(map(shutil.which, ["aarch64-linux-gnu-gcc", "qemu-aarch64"]))
EMULATED_TARGETS = [Target.named("aarch64+dotprod")] if CAN_EMULATE else []
*_NEON_TARGETS, HALF_NEON_TARGET = map(Target.named, EMULATED_CPUS)  # The last differs only at half precision.
NEON_TARGETS = [target for target in _NEON_TARGETS if CAN_EMULATE or target in NATIVE_TARGETS]


@dataclass(frozen=True)
class Snippet:
    emit: Callable
    bindings: tuple = tuple(range(16))  # Numbers name the arrays of a test.

    def __repr__(self):
        return "Snippet"


def compile_kernels(kernels, target):
    with KernelCompiler(target) as compiler:
        return compiler.finish(kernels)


def guarded(array):
    """A copy of `array` that ends where its mapping does."""
    page = lib.hal_page_size()
    size = -(-max(array.nbytes, 1) // page) * page
    start = lib.hal_reserve_pages(size + page)
    assert lib.hal_protect_pages(start, size, lib.HAL_PAGES_WRITABLE) == 0
    weakref.finalize(pages := ffi.buffer(start, size), lib.hal_release_pages, start, size + page)
    memory = np.frombuffer(pages, np.uint8)
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def load(emit, target, **fields):
    """Compile `emit(k)` into a function of arrays, which it updates, and push constants. It returns the status."""
    ((symbol, code),) = compile_kernels([Snippet(emit, **fields)], target)
    if CAN_EMULATE and target.name in EMULATED_CPUS:
        return functools.partial(_run_emulated, EMULATED_CPUS[target.name], code)
    caller = f"""
        declare hidden i32 @{symbol}(ptr, ptr)
        define {"win64cc" if WINDOWS else ""} i32 @enter(ptr %state, ptr %workgroup) nounwind {{
          %status = call i32 @{symbol}(ptr %state, ptr %workgroup)
          ret i32 %status
        }}"""
    image = LoadedImage(link({symbol: code, "enter": compile_ir(caller, target)}, "enter"))

    def run(*arrays, push=()):
        copies = [guarded(array) for array in arrays]
        pointers = np.array([copy.ctypes.data for copy in copies], np.uint64)
        lengths = np.array([copy.nbytes for copy in copies], np.uint64)
        constants, workgroup = np.array(push, np.int32), np.zeros(3, np.uint32)
        fields = [len(push), constants.ctypes.data, len(arrays), pointers.ctypes.data, lengths.ctypes.data]
        state = np.array([0, 0, 0, *fields, 0], np.uint64)
        entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(image.entry_address)
        status = entry(state.ctypes.data, workgroup.ctypes.data)
        for array, copy in zip(arrays, copies, strict=True):
            array[...] = copy
        return status

    return run


def _run_emulated(cpu, code, *arrays, push=()):
    header = [len(push), len(arrays), *push, *(array.nbytes for array in arrays)]
    request = np.array(header, np.int32).tobytes() + b"".join(array.tobytes() for array in arrays)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.o").write_bytes(code)
        Path(folder, "driver.o").write_bytes(_driver())
        entry = f"--defsym=kernel={kernel_symbol(Snippet(None))}"
        subprocess.run(["aarch64-linux-gnu-ld", entry, "driver.o", "kernel.o"], cwd=folder, check=True)
        reply = subprocess.run(["qemu-aarch64", "-cpu", cpu, "a.out"], cwd=folder, input=request, capture_output=True)
    assert reply.returncode >= 0, reply.stderr
    stream = io.BytesIO(reply.stdout)
    for array in arrays:
        array[...] = np.frombuffer(stream.read(array.nbytes), array.dtype).reshape(array.shape)
    return reply.returncode


@functools.cache
def _driver():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("raw_kernel_driver.c")
        subprocess.run(["aarch64-linux-gnu-gcc", "-O1", "-ffreestanding", "-c", source], cwd=folder, check=True)
        return Path(folder, "raw_kernel_driver.o").read_bytes()
