"""What `processes` needs from Linux and macOS."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

assert sys.platform != "win32"

if TYPE_CHECKING:
    from iree_core.system.processes import Connection

_LONGEST_SHEBANG = 256
_BINARIES = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Then Mach-O, for one and for several CPUs.
_FIRST_OWN_DESCRIPTOR = 3


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], list(command), environment)


def is_other_program(path: str) -> bool:
    if not os.access(path, os.X_OK):
        return False
    with open(path, "rb") as file:
        start = file.readline(_LONGEST_SHEBANG)
    return start.startswith(_BINARIES) or (start.startswith(b"#!") and b"python" not in start)


@contextlib.contextmanager
def passing(descriptor: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """A copy, since the descriptor may have the number of a standard stream that the program has closed."""
    copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_OWN_DESCRIPTOR)
    try:
        yield copy, {"pass_fds": [copy]}
    finally:
        os.close(copy)


def connection(descriptor: int) -> Connection:
    import multiprocessing.connection

    return multiprocessing.connection.Connection(descriptor)
