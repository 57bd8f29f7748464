"""Turns kernel specs into position-independent ELF objects."""

from __future__ import annotations

import ctypes
import functools
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import xxhash
from llvmlite import binding
from llvmlite.binding import ffi

from iree_core import progress
from iree_core.compiler.codegen.dialect import create_context
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.machine.builders import builder_for
from iree_core.compiler.machine.target import Target
from iree_core.hal.device import Device
from iree_core.system import forks, memory

_CACHED_KERNELS = 2048
_MOST_THREADS = 4  # Building IR holds the GIL for about a third of a kernel's time, so more would only wait.
# LLVM aborts the process when an allocation fails. It takes about 2 MiB, and 30 bytes for each character of IR.
_LEAST_ROOM, _ROOM_PER_CHARACTER = 16 << 20, 100

_idle_machines: dict[Target, list[binding.TargetMachine]] = {}
# Threads take turns at everything before code generation. Were they to share the GIL instead, each short call into
# LLVM would lose it to another thread's Python, and no core would be generating code.
_preparing = threading.RLock()


def _renew_lock() -> None:
    global _preparing
    _preparing = threading.RLock()


forks.in_each_child(_renew_lock)


def compile_kernels(kernels: Sequence[Kernel], target: Target) -> list[tuple[str, bytes]]:
    """The symbol and the object file of each kernel, in order."""
    waiting = list(dict.fromkeys(reversed(kernels)))
    compiled: dict[Kernel, tuple[str, bytes]] = {}
    failures: list[BaseException] = []
    count = len(waiting)

    def work() -> None:
        try:
            while kernel := _next_of(waiting):
                compiled[kernel] = _compile_kernel(kernel, target)
                progress.report(f"generating code, kernel {len(compiled)} of {count}")
        except BaseException as error:
            waiting.clear()
            failures.append(error)

    helpers = [threading.Thread(target=work, name="compile") for _ in range(1, min(len(waiting), _usable_cores()))]
    with suppress(RuntimeError):  # No thread starts while Python shuts down, or past a limit on processes.
        for helper in helpers:
            helper.start()
    work()
    for helper in helpers:
        if helper.is_alive():
            helper.join()
    if failures:
        raise failures[0]
    return [compiled[kernel] for kernel in kernels]


def _next_of(waiting: list[Kernel]) -> Kernel | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def compile_ir(module: str, target: Target) -> bytes:
    """The object file of a module."""
    with _parsed(module, target) as (machine, parsed):
        return _emit_object(machine, parsed)


def kernel_symbol(kernel: Kernel) -> str:
    """A name that is the same in every process, and differs between specs."""
    kind = type(kernel)
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower().strip("_")
    return f"{words}_{xxhash.xxh3_64_hexdigest(f'{kind.__module__}.{kernel!r}'.encode())}"


def kernel_ir(kernel: Kernel, target: Target) -> str:
    k = builder_for(target, kernel_symbol(kernel), kernel.bindings)
    kernel.emit(k)
    return k.finish()


def kernel_assembly(kernel: Kernel, target: Target) -> str:
    with _parsed(kernel_ir(kernel, target), target) as (machine, parsed):
        return str(machine.emit_assembly(parsed))


@functools.lru_cache(maxsize=_CACHED_KERNELS)
def _compile_kernel(kernel: Kernel, target: Target) -> tuple[str, bytes]:
    with ExitStack() as resources:
        with _preparing, np.errstate(all="ignore"):
            machine, parsed = resources.enter_context(_parsed(kernel_ir(kernel, target), target))
        return kernel_symbol(kernel), _emit_object(machine, parsed)


@contextmanager
def _parsed(text: str, target: Target) -> Iterator[tuple[binding.TargetMachine, binding.ModuleRef]]:
    """A module in a context of its own, with a target machine that no other thread is using."""
    with _preparing:
        memory.require_room(_LEAST_ROOM + _ROOM_PER_CHARACTER * len(text), "generating code")
        _set_up_llvm()
        idle = _idle_machines.setdefault(target, [])
        machine = idle.pop() if idle else _create_machine(target)
    with create_context() as context, binding.parse_assembly(text, context) as module:
        module.verify()  # LLVM's back end crashes on invalid IR.
        yield machine, module
    idle.append(machine)


def _emit_object(machine: binding.TargetMachine, module: binding.ModuleRef) -> bytes:
    """`machine.emit_object` outside llvmlite's global lock: LLVM lets threads with their own contexts run at once."""
    with ffi.OutputString() as error:
        buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, True, error)
        if not buffer:
            raise RuntimeError(f"LLVM could not generate code: {error}")
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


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


def _usable_cores() -> int:
    cores = Device(_MOST_THREADS).num_threads
    return cores if memory.has_room_for_threads(cores) else 1
