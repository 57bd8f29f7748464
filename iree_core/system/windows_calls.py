"""Declares functions of Windows to ctypes."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import Any

assert sys.platform == "win32"

WORD32, POINTER, TEXT = ctypes.c_uint32, ctypes.c_void_p, ctypes.c_wchar_p

# Instances of our own, since the types of their functions would otherwise be shared with the whole program.
kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)


def declare(function: Any, result: Any, *parameters: Any, failure: int | None = 0) -> Callable[..., Any]:
    """The function raises OSError in place of returning `failure`."""

    def check(value: Any, *_: Any) -> Any:
        if (value or 0) == failure:
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    function.restype, function.argtypes, function.errcheck = result, parameters, check
    declared: Callable[..., Any] = function
    return declared


current_process = declare(kernel32.GetCurrentProcess, POINTER)
close_handle = declare(kernel32.CloseHandle, WORD32, POINTER)
