"""The installed TFLite, in a process of its own, so that its crashes and its logging stay there."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Concatenate, ParamSpec, TypeVar

from tflite_shim.commands.launch import without_aliases
from tflite_shim.commands.measurement.driver import Driver
from tflite_shim.commands.measurement.installed import REINSTALL

_P = ParamSpec("_P")
_R = TypeVar("_R")
_TIMEOUT_SECONDS = 600


class NoOracle(RuntimeError):
    """No TFLite is installed, or none that works."""


class OracleError(RuntimeError):
    """TFLite raised an exception."""


class OracleCrash(OracleError):
    """TFLite's process died or hung. The next call starts a new one."""


class Oracle:
    """`name` is the package and its version, `module` the one that has its `Interpreter`."""

    def __init__(self) -> None:
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None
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

    def close(self) -> int:
        """Ends the process, and gives its exit status."""
        if self._worker is None:
            return 0
        (process, connection), self._worker = self._worker, None
        connection.close()
        process.kill()
        return process.wait()

    def _start(self) -> tuple[str, str]:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-m", "tflite_shim.commands.measurement.worker", str(theirs.fileno())]
            silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            options: dict[str, Any] = {**silent, "pass_fds": [theirs.fileno()], "env": child_environment()}
            self._worker = subprocess.Popen(command, **options), Connection(ours.detach())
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
            status = self.close()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise OracleCrash(f"TFLite crashed ({cause})") from None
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
