"""What `processes` needs from Windows."""

from __future__ import annotations

import contextlib
import ctypes
import msvcrt
import os
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

assert sys.platform == "win32"

from iree_core.system.windows_calls import POINTER, TEXT, WORD32, declare, kernel32

if TYPE_CHECKING:
    from iree_core.system.processes import Connection

_EXTENDED_LIMITS = 9
_JOB_LIMITS = struct.Struct("16xI124x")  # Only the flags of JOBOBJECT_EXTENDED_LIMIT_INFORMATION.
_CHILDREN_ARE_FREE, _ENDS_WITH_HANDLE = 0x1000, 0x2000
_TO_JOIN_A_JOB = 0x100 | 0x1  # The rights to set quotas and to end a process.

_create_job = declare(kernel32.CreateJobObjectW, POINTER, POINTER, TEXT)
_limit_job = declare(kernel32.SetInformationJobObject, WORD32, POINTER, WORD32, POINTER, WORD32)
_join_job = declare(kernel32.AssignProcessToJobObject, WORD32, POINTER, POINTER)
_open_process = declare(kernel32.OpenProcess, POINTER, WORD32, WORD32, WORD32)
_write = declare(kernel32.WriteFile, WORD32, POINTER, POINTER, WORD32, POINTER, POINTER)


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Windows cannot replace a process. This one waits, leaves Ctrl-C to the program, and ends it if killed."""
    job = _create_job(None, None)
    _limit_job(job, _EXTENDED_LIMITS, _JOB_LIMITS.pack(_CHILDREN_ARE_FREE | _ENDS_WITH_HANDLE), _JOB_LIMITS.size)
    for key in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(key, signal.SIG_IGN)
    program = subprocess.Popen(command, env=environment, close_fds=False)
    with contextlib.suppress(OSError):  # It may have ended already.
        _join_job(job, _open_process(_TO_JOIN_A_JOB, False, program.pid))
    os._exit(ctypes.c_int32(program.wait()).value)


def is_other_program(path: str) -> bool:
    return path.lower().endswith((".exe", ".com", ".bat", ".cmd"))


@contextlib.contextmanager
def passing(handle: int) -> Iterator[tuple[int, dict[str, Any]]]:
    os.set_handle_inheritable(handle, True)
    yield handle, {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}


def connection(handle: int) -> Connection:
    from multiprocessing.connection import PipeConnection

    return PipeConnection(handle)


def has_lost_reader(descriptor: int) -> bool:
    try:
        _write(msvcrt.get_osfhandle(descriptor), b"", 0, ctypes.byref(WORD32()), None)
    except OSError:
        return True
    return False
