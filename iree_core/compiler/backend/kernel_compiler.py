"""Keeps the other cores generating machine code while this thread runs the compiler's Python."""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Sequence
from contextlib import suppress

from iree_core import progress
from iree_core.compiler.backend.llvm import LlvmJob, kernel_ir, kernel_symbol
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.machine.target import Target
from iree_core.hal.device import Device
from iree_core.system import memory

_CACHED_KERNELS = 2048
_MOST_THREADS = 4  # Building IR holds the GIL for about a third of a kernel's time, so more would only wait.
_MOST_WAITING = 8  # For each helper: enough to last while weights are packed. A job holds up to a MiB or two.


class _ObjectFile:
    def __init__(self, symbol: str) -> None:
        self.symbol, self.content = symbol, b""


@functools.lru_cache(maxsize=_CACHED_KERNELS)
def _object_file(kernel: Kernel, target: Target) -> _ObjectFile:
    """It is empty until the kernel has been compiled."""
    return _ObjectFile(kernel_symbol(kernel))


class KernelCompiler:
    """No helper outlives its `with` block, so that a fork finds none inside LLVM."""

    def __init__(self, target: Target) -> None:
        cores = Device(_MOST_THREADS).num_threads
        self._target, self._most_helpers = target, cores - 1 if memory.has_room_for_threads(cores) else 0
        self._files: dict[Kernel, _ObjectFile] = {}
        self._waiting: list[tuple[LlvmJob, _ObjectFile]] = []  # The largest last, so that the cores finish together.
        self._done = collections.deque[tuple[LlvmJob, _ObjectFile]]()
        self._helpers: list[threading.Thread] = []

    def __enter__(self) -> KernelCompiler:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(IndexError):
            while True:
                self._done.append(self._waiting.pop())
        self._join()
        while self._done:
            self._done.pop()[0].abandon()

    def start(self, kernel: Kernel) -> None:
        if kernel in self._files:
            return
        file = self._files[kernel] = _object_file(kernel, self._target)
        progress.report(f"generating code, kernel {len(self._files)}")
        if file.content:
            return
        self._collect()
        job = LlvmJob(kernel_ir(kernel, self._target, file.symbol), self._target)
        place = sum(other.size < job.size for other, _ in self._waiting.copy())
        self._waiting.insert(place, (job, file))
        self._helpers = [helper for helper in self._helpers if helper.is_alive()]
        if len(self._helpers) < self._most_helpers:
            self._helpers.append(threading.Thread(target=self._work, name="compile"))
            with suppress(RuntimeError):  # No thread starts while Python shuts down, or past a limit on processes.
                self._helpers[-1].start()
        self._work(leaving=_MOST_WAITING * self._most_helpers)

    def finish(self, kernels: Sequence[Kernel]) -> list[tuple[str, bytes]]:
        """The symbol and the object file of each kernel, in order."""
        for kernel in kernels:
            self.start(kernel)
        self._work()
        self._join()
        self._collect()
        return [(file.symbol, file.content) for file in map(self._files.__getitem__, kernels)]

    def _work(self, leaving: int = 0) -> None:
        with suppress(IndexError):  # Another thread has taken the last.
            while len(self._waiting) > leaving:
                job, file = self._waiting.pop()
                try:
                    job.run()
                finally:
                    self._done.append((job, file))

    def _join(self) -> None:
        for helper in self._helpers:
            if helper.is_alive():
                helper.join()

    def _collect(self) -> None:
        while self._done:
            job, file = self._done.popleft()
            file.content = job.result()
