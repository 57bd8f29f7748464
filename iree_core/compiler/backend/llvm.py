"""Turns kernel specs into position-independent ELF objects."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import xxhash
from llvmlite import binding
from llvmlite.binding import ffi

from iree_core.compiler.codegen.dialect import create_context
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.machine.builders import builder_for
from iree_core.compiler.machine.target import Target
from iree_core.system import memory

# LLVM aborts the process when an allocation fails. It takes about 2 MiB, and 30 bytes for each character of IR.
_LEAST_ROOM, _ROOM_PER_CHARACTER = 16 << 20, 100

_idle_machines: dict[Target, list[binding.TargetMachine]] = {}


class LlvmJob:
    """A module on its way to an object file. Only `run` takes long, and it may be left to another thread."""

    def __init__(self, module: str, target: Target) -> None:
        self.size, self._target, self._resources, self._buffer = len(module), target, ExitStack(), None
        self._module = self._resources.enter_context(_parsed(module))
        self._error = self._resources.enter_context(ffi.OutputString())
        self._emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn

    def run(self) -> None:
        """One call, since each has to wait for the GIL. It needs none of llvmlite's lock: its context is its own."""
        with _machine(self._target) as machine:
            self._buffer = self._emit(machine, self._module, True, self._error)

    def result(self) -> bytes:
        with self._resources as resources:
            if not (buffer := self._buffer):
                raise RuntimeError(f"LLVM could not generate code: {self._error}")
            resources.callback(ffi.lib.LLVMPY_DisposeMemoryBuffer, buffer)
            return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))

    def abandon(self) -> None:
        with self._resources:
            if self._buffer:
                ffi.lib.LLVMPY_DisposeMemoryBuffer(self._buffer)


def compile_ir(module: str, target: Target) -> bytes:
    """The object file of a module."""
    job = LlvmJob(module, target)
    job.run()
    return job.result()


def kernel_symbol(kernel: Kernel) -> str:
    """A name that is the same in every process, and differs between specs."""
    kind = type(kernel)
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower().strip("_")
    return f"{words}_{xxhash.xxh3_64_hexdigest(f'{kind.__module__}.{kernel!r}'.encode())}"


def kernel_ir(kernel: Kernel, target: Target, symbol: str | None = None) -> str:
    k = builder_for(target, symbol or kernel_symbol(kernel), kernel.bindings)
    with np.errstate(all="ignore"):
        kernel.emit(k)
    text = k.finish()
    vars(k).clear()  # Its values refer back to it, and would wait for the garbage collector.
    return text


def kernel_assembly(kernel: Kernel, target: Target) -> str:
    with _parsed(kernel_ir(kernel, target)) as parsed, _machine(target) as machine:
        return str(machine.emit_assembly(parsed))


@contextmanager
def _parsed(text: str) -> Iterator[binding.ModuleRef]:
    """A module in a context of its own."""
    memory.require_room(_LEAST_ROOM + _ROOM_PER_CHARACTER * len(text), "generating code")
    _set_up_llvm()
    with create_context() as context, binding.parse_assembly(text, context) as module:
        module.verify()  # LLVM's back end crashes on invalid IR.
        yield module


@contextmanager
def _machine(target: Target) -> Iterator[binding.TargetMachine]:
    """One that no other thread is using."""
    idle = _idle_machines.setdefault(target, [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = _create_machine(target)
    yield machine
    idle.append(machine)


@functools.cache
def _set_up_llvm() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()  # Only code for this very CPU has instructions in assembly language.


def _create_machine(target: Target) -> binding.TargetMachine:
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.llvm_cpu,
        features=",".join(f"+{feature}" for feature in sorted(target.llvm_features)),
        reloc="pic",
        codemodel="small",
    )
