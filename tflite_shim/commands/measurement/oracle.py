"""The installed TFLite, in a process of its own, so that its crashes and its logging stay there."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from iree_core.system import processes
from tflite_shim.commands.launch import without_aliases
from tflite_shim.commands.measurement.driver import Driver
from tflite_shim.commands.measurement.installed import REINSTALL

_P = ParamSpec("_P")
_R = TypeVar("_R")
_TIMEOUT_SECONDS, _DYING_SECONDS = 600, 5


class NoOracle(RuntimeError):
    """No TFLite is installed, or none that works."""


class OracleError(RuntimeError):
    """TFLite raised an exception."""


class OracleCrash(OracleError):
    """TFLite's process died or hung. The next call starts a new one."""


class Oracle:
    """`name` is the package and its version, `module` the one that has its `Interpreter`."""

    def __init__(self) -> None:
        self._worker: tuple[subprocess.Popen[bytes], processes.Connection] | None = None
        if getattr(sys, "frozen", False):  # Its executable would start the program again, and no Python.
            raise NoOracle("there is no TFLite to compare with: a frozen program cannot start one")
        try:
            self.name, self.module = self._start()
        except OracleError as error:
            self.close()
            raise NoOracle(f"there is no TFLite to compare with: {error}") from None

    def __enter__(self) -> Oracle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, method: Callable[Concatenate[Driver, _P], _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Calls a method of the other process's `Driver`."""
        if self._worker is None:
            self._start()
        returned: _R = self._exchange((method, args, kwargs))
        return returned

    def close(self, patience: float = 0) -> int:
        """Ends the process, unless it ends by itself in so many seconds, and gives its exit status."""
        if self._worker is None:
            return 0
        (process, connection), self._worker = self._worker, None
        connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(patience)
        process.kill()
        return process.wait()

    def _start(self) -> tuple[str, str]:
        command = [sys.executable, "-m", "tflite_shim.commands.measurement.worker"]
        self._worker = processes.start_connected(command, child_environment())
        try:
            found: tuple[str, str] = self._exchange(None)
        except OracleCrash as crash:
            raise OracleCrash(f"{crash} while it was being imported; {REINSTALL}") from None
        return found

    def _exchange(self, request: object) -> Any:
        assert self._worker is not None
        _, connection = self._worker
        try:
            connection.send(request)
            answer = connection.recv() if connection.poll(_TIMEOUT_SECONDS) else None
        except (EOFError, OSError):
            raise OracleCrash(f"TFLite crashed ({processes.describe_status(self.close(_DYING_SECONDS))})") from None
        if answer is None:
            self.close()
            raise OracleCrash(f"TFLite gave no answer in {_TIMEOUT_SECONDS} s")
        error, result = answer
        if error is not None:
            raise OracleError(error)
        return result


def child_environment(**variables: str) -> dict[str, str]:
    """The environment in which another Python imports what this one does, but for the aliases of `exec`."""
    return {**without_aliases(os.environ), "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **variables}
