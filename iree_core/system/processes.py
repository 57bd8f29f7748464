"""This process and its children."""

from __future__ import annotations

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from multiprocessing.connection import _ConnectionBase

    Connection = _ConnectionBase[Any, Any]

# The exit statuses that a shell reports for SIGINT and SIGPIPE.
INTERRUPTED, OUTPUT_CLOSED = 130, 141

if sys.platform == "win32":
    from iree_core.system import windows_processes as _host
else:
    from iree_core.system import posix_processes as _host


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Runs a program in place of this one: it gets the signals, and gives the exit status."""
    _host.become(command, environment)


def is_other_program(path: str) -> bool:
    """Whether the system runs this file itself, as a binary or as a script in another language than Python."""
    return os.path.isfile(path) and not path.endswith(".py") and _host.is_other_program(path)


def start_connected(
    command: Sequence[str], environment: Mapping[str, str]
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Starts a silent child. It gets one more argument, which it passes to `connect_to_parent`."""
    from multiprocessing.connection import Pipe

    ours, theirs = Pipe()
    with theirs:
        options: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with _host.passing(theirs.fileno()) as (number, inheritance):
            return subprocess.Popen([*command, str(number)], env=environment, **options, **inheritance), ours


def connect_to_parent(argument: str) -> Connection:
    return _host.connection(int(argument))


def describe_status(status: int) -> str:
    """How a child ended, from its `returncode`."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status}" if status < 0x8000_0000 else f"exception {status:#x}"


def is_closed_output(error: OSError) -> bool:
    """Whether an error means that the reader of the standard output has left. Windows has no number for just that."""
    if isinstance(error, BrokenPipeError):
        return True
    return sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename and _host.has_lost_reader(1)


def open_closed_streams() -> None:
    """Gives a command that was started without standard streams the null device in their place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # In this order, each gets the descriptor that it lacked.
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
