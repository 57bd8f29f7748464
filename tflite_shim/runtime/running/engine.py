"""A model as an `Interpreter` uses it: a session for each entry point, and what concerns them all."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from iree_core.hal.device import Device
from iree_core.system import forks
from iree_core.tuples import NamedTuple
from tflite_shim.runtime._fast_path import Lock
from tflite_shim.runtime.loading.interface import Entry
from tflite_shim.runtime.loading.program import Program
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.tensors import Tensors
from tflite_shim.runtime.running.workspace import Workspace

if TYPE_CHECKING:
    from iree_core.hal.profiling import Profile
    from tflite_shim.runtime.running.signature_calls import SignatureCalls


class Settings(NamedTuple):
    threads: int
    reference: bool
    preserve_all: bool
    compress_zero_points: bool


class Engine:
    """Its callers hold `lock`."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self.interface, self.settings = program.interface, settings
        self.workspace, self.lock = Workspace(program, Device(settings.threads)), Lock()
        self.sessions = {index: self._new_session(entry) for index, entry in program.interface.entries.items()}
        self.main = self.sessions[0]
        self.tensors = Tensors(self.workspace, self.sessions, settings.compress_zero_points)
        self._signature_calls: SignatureCalls | None = None

    @property
    def program(self) -> Program:
        return self.workspace.program

    def signature_calls(self) -> SignatureCalls:
        if self._signature_calls is None:
            with forks.importing:
                from tflite_shim.runtime.running.signature_calls import SignatureCalls
            self._signature_calls = SignatureCalls(self.tensors, self.sessions)
        return self._signature_calls

    def reset_variables(self) -> None:
        self._invalidate_plans()
        for session in self.sessions.values():
            session.reset_variables()

    @contextlib.contextmanager
    def profiling(self) -> Iterator[Profile]:
        """Times every dispatch of the runs within it."""
        with self.lock, contextlib.ExitStack() as stack:
            with forks.importing:
                profile = stack.enter_context(self.workspace.device.profile())
            self._invalidate_plans()
            yield profile

    def _invalidate_plans(self) -> None:
        for session in self.sessions.values():
            session.executor.invalidate()

    def _new_session(self, entry: Entry) -> Session:
        if not (self.settings.preserve_all and entry.has_intermediates):
            kept_inputs = set(entry.kept_inputs if self.program.can_compile else ())
            return Session(self.lock, Executor(self.workspace, entry), kept_inputs)
        with forks.importing:
            from tflite_shim.file.dependencies import intermediates
            from tflite_shim.runtime.loading.description import describe_tensors
        kept = describe_tensors(self.program.model, entry.subgraph, intermediates(self.program.model, entry.subgraph))
        return Session(self.lock, Executor(self.workspace, entry._replace(outputs=entry.outputs + kept)))
